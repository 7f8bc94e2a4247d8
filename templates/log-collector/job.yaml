# The log collector is this one Job, which ends and is deleted by itself, so a killed yurtctl leaves nothing behind.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{quote name}}
  namespace: kube-system
  labels:
    # Operators select leftovers by this label, so it keeps its released value.
    app.kubernetes.io/name: yurtctl-courier
spec:
  backoffLimit: 0
  activeDeadlineSeconds: {{quote timeoutSeconds}}
  ttlSecondsAfterFinished: 10
  template:
    metadata:
      labels:
        app.kubernetes.io/name: yurtctl-courier
      annotations:
        yurtctl.openyurt.io/enter: {{quote enter}}
        yurtctl.openyurt.io/script: {{quote script}}
    spec:
      nodeName: {{quote node}}
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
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
      containers:
        - name: courier
          image: {{quote image}}
          imagePullPolicy: IfNotPresent
          command: [/bin/sh, /servant/enter-host.sh, send]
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
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: script, mountPath: /servant, readOnly: true }
            - { name: scratch, mountPath: /scratch }
      volumes:
        - name: script
          downwardAPI:
            items:
              - path: enter-host.sh
                fieldRef:
                  fieldPath: metadata.annotations['yurtctl.openyurt.io/enter']
              - path: yurtctl-servant.sh
                fieldRef:
                  fieldPath: metadata.annotations['yurtctl.openyurt.io/script']
        - name: scratch
          emptyDir: { medium: Memory }
