description: Limits how many nodes are cordoned, drained or interrupted at once, over all rollouts.
type: object
required: [spec]
properties:
  spec:
    type: object
    required: [maxNodes]
    properties:
      nodeSelector:
        include: selector
        x-kubernetes-preserve-unknown-fields: null
        description: The nodes that it covers. Empty means all.
      topologyKey:
        include: labelKey
        description: Count each value of this node label on its own. Nodes without the label count together.
      maxNodes: {include: count, maximum: 5000, description: The most nodes at once. 0 starts no new disruption.}
  status:
    type: object
    x-kubernetes-preserve-unknown-fields: true
    properties:
      formatVersion: {type: integer}
      disrupted: {include: count}
      holders:
        type: array
        items:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            node: {type: string}
            domain: {type: string}
            claims: {type: array, items: {type: string}}
