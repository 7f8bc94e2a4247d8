{{#if imagePullSecret}}
imagePullSecrets:
  - name: {{quote imagePullSecret}}
{{/if}}
nodeSelector:
  kubernetes.io/os: linux
  {{#if hasCloudNodes}}
  openyurt.io/is-edge-worker: 'false'
  {{/if}}
{{#if trustedNodes}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: {{quote trustedNodes}}
{{/if}}
tolerations:
  - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
  - { key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule }
  {{#each tolerations}}
  - {{quote this}}
  {{/each}}
