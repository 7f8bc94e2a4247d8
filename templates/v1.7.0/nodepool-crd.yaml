# Only the stored version is served, so no conversion webhook is needed.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.apps.openyurt.io
spec:
  group: apps.openyurt.io
  scope: Cluster
  names:
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    singular: nodepool
    shortNames: [np]
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Type, type: string, jsonPath: .spec.type }
        - { name: ReadyNodes, type: integer, jsonPath: .status.readyNodeNum }
        - { name: NotReadyNodes, type: integer, jsonPath: .status.unreadyNodeNum }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: The nodes of one site. A node joins through the label apps.openyurt.io/nodepool.
          type: object
          properties:
            spec:
              type: object
              default: {}
              properties:
                type: { type: string, enum: [Edge, Cloud], default: Edge }
                hostNetwork: { type: boolean }
                interConnectivity: { type: boolean }
                labels:
                  description: Copied to every node of the pool.
                  type: object
                  additionalProperties: { type: string }
                annotations:
                  description: Copied to every node of the pool.
                  type: object
                  additionalProperties: { type: string }
                taints:
                  description: Copied to every node of the pool.
                  type: array
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key: { type: string }
                      value: { type: string }
                      effect: { type: string }
                      timeAdded: { type: string, format: date-time }
                enableLeaderElection: { type: boolean }
                leaderElectionStrategy: { type: string, enum: [random, mark], default: random }
                leaderReplicas: { type: integer, format: int32, default: 1 }
                leaderNodeLabelSelector:
                  type: object
                  additionalProperties: { type: string }
                poolScopeMetadata:
                  type: array
                  items:
                    type: object
                    properties:
                      group: { type: string }
                      version: { type: string }
                      resource: { type: string }
            status:
              description: Written by yurt-manager.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                readyNodeNum: { type: integer, format: int32 }
                unreadyNodeNum: { type: integer, format: int32 }
                nodes:
                  type: array
                  items: { type: string }
