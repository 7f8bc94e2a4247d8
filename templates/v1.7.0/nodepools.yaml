{{#each pools}}
---
apiVersion: apps.openyurt.io/v1beta2
kind: NodePool
metadata:
  name: {{quote this}}
  labels:
    # A hub finds its own pool by this label, which nothing else sets.
    openyurt.io/pool-name: {{quote this}}
spec:
  type: Edge
{{/each}}
