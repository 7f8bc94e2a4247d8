apiVersion: batch/v1
kind: Job
metadata:
  name: {{quote name}}
  namespace: kube-system
  labels:
    app.kubernetes.io/name: yurtctl-servant
    yurtctl.openyurt.io/action: {{quote action}}
  annotations:
    yurtctl.openyurt.io/task: {{quote taskHash}}
  {{#if inspection}}
  ownerReferences:
    - { apiVersion: v1, kind: ConfigMap, name: {{quote inspection.name}}, uid: {{quote inspection.uid}} }
  {{/if}}
spec:
  # No activeDeadlineSeconds: it would kill a servant in mid-switch. The script keeps its own deadlines.
  {{#if hasFailurePolicy}}
  # A pod that dies with no verdict (the script's result), as in a power cut, is retried. A reported failure is final.
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: { operator: In, values: [ {{quote verdictExitCode}} ] }
  {{else}}
  backoffLimit: 0
  {{/if}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: yurtctl-servant
        yurtctl.openyurt.io/action: {{quote action}}
    spec:
      # No priority class: on a full node the kubelet would kill a user's pod to admit a critical one.
      nodeName: {{quote node}}
      restartPolicy: Never
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      tolerations:
        - operator: Exists
      {{#if imagePullSecret}}
      imagePullSecrets:
        - name: {{quote imagePullSecret}}
      {{/if}}
      {{#if nodejsImage}}
      # Takes Node.js and its libraries out of their image, for the servant to put on the host.
      initContainers:
        - name: nodejs
          image: {{quote nodejsImage}}
          imagePullPolicy: IfNotPresent
          command: [node, /servant/pack-nodejs.mjs, /nodejs]
          resources: {{quote resources}}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: script, mountPath: /servant, readOnly: true }
            - { name: nodejs, mountPath: /nodejs }
      {{/if}}
      containers:
        - name: servant
          image: {{quote image}}
          imagePullPolicy: IfNotPresent
          command: [/bin/sh, /servant/enter-host.sh, {{quote action}} ]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            {{#each env}}
            - name: {{quote @key}}
              value: {{quoteForKubelet this}}
            {{/each}}
          resources: {{quote resources}}
          securityContext:
            privileged: true
            runAsUser: 0
          # Logs often cannot be fetched from an edge node, but this message comes with the pod's status.
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: script, mountPath: /servant, readOnly: true }
            - { name: echo, mountPath: /echo, readOnly: true }
            {{#if nodejsImage}}
            - { name: nodejs, mountPath: /nodejs, readOnly: true }
            {{/if}}
            {{#if tokenSecret}}
            - { name: token, mountPath: /token, readOnly: true }
            {{/if}}
      volumes:
        - name: script
          configMap:
            name: {{quote scriptName}}
        - name: echo
          downwardAPI:
            items:
              - path: nonce
                fieldRef:
                  fieldPath: metadata.annotations['yurtctl.openyurt.io/echo']
        {{#if nodejsImage}}
        - name: nodejs
          emptyDir: {}
        {{/if}}
        {{#if tokenSecret}}
        - name: token
          secret:
            secretName: {{quote tokenSecret}}
            defaultMode: 256
            items:
              - { key: token-id, path: id }
              - { key: token-secret, path: secret }
        {{/if}}
