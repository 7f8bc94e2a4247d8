image: {{quote images.nodejs}}
imagePullPolicy: IfNotPresent
command: [node, /program/main.mjs]
resources:
  requests: { cpu: 10m, memory: 48Mi }
  limits: { memory: 256Mi }
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
  {{#if hasSeccompField}}
  seccompProfile: { type: RuntimeDefault }
  {{/if}}
