# Only the stored version is served, so no conversion webhook is needed.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: yurtappsets.apps.openyurt.io
spec:
  group: apps.openyurt.io
  scope: Namespaced
  names:
    kind: YurtAppSet
    listKind: YurtAppSetList
    plural: yurtappsets
    singular: yurtappset
    shortNames: [yas]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Total, type: integer, jsonPath: .status.totalWorkloads }
        - { name: Ready, type: integer, jsonPath: .status.readyWorkloads }
        - { name: Updated, type: integer, jsonPath: .status.updatedWorkloads }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: One template, from which each selected pool gets a Deployment or StatefulSet of its own.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [workload]
              properties:
                pools:
                  description: The names of pools, beside those that nodepoolSelector matches.
                  type: array
                  items: { type: string }
                nodepoolSelector:
                  type: object
                  properties:
                    matchLabels: { type: object, additionalProperties: { type: string } }
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: { type: string }
                          operator: { type: string, enum: [In, NotIn, Exists, DoesNotExist] }
                          values: { type: array, items: { type: string } }
                revisionHistoryLimit: { type: integer, format: int32, minimum: 0, default: 10 }
                workload:
                  type: object
                  required: [workloadTemplate]
                  properties:
                    workloadTemplate:
                      description: Exactly one of the two, with the metadata and spec of that kind.
                      type: object
                      minProperties: 1
                      maxProperties: 1
                      properties:
                        deploymentTemplate: { type: object, x-kubernetes-preserve-unknown-fields: true }
                        statefulSetTemplate: { type: object, x-kubernetes-preserve-unknown-fields: true }
                    workloadTweaks:
                      description: How the workloads of some pools differ from the template.
                      type: array
                      items:
                        type: object
                        required: [tweaks]
                        properties:
                          pools: { type: array, items: { type: string } }
                          nodepoolSelector:
                            type: object
                            properties:
                              matchLabels: { type: object, additionalProperties: { type: string } }
                              matchExpressions:
                                type: array
                                items:
                                  type: object
                                  required: [key, operator]
                                  properties:
                                    key: { type: string }
                                    operator: { type: string, enum: [In, NotIn, Exists, DoesNotExist] }
                                    values: { type: array, items: { type: string } }
                          tweaks:
                            type: object
                            properties:
                              replicas: { type: integer, format: int32, minimum: 0 }
                              containerImages:
                                type: array
                                items:
                                  type: object
                                  required: [name, targetImage]
                                  properties:
                                    name: { type: string }
                                    targetImage: { type: string }
                              patches:
                                description: A JSON patch of the workload.
                                type: array
                                items:
                                  type: object
                                  required: [operation, path]
                                  properties:
                                    operation: { type: string, enum: [add, remove, replace] }
                                    path: { type: string }
                                    value: { x-kubernetes-preserve-unknown-fields: true }
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
