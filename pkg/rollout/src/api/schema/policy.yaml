description: Divides a rollout's nodes into compartments, each with its own budget and batches.
type: object
required: [spec]
properties:
  spec:
    include: open
    required: [default]
    properties:
      default:
        include: open
        description: For nodes that no compartment matches.
        required: [budget, strategy]
        properties:
          budget: {include: budget}
          strategy: {include: strategy}
      resetBatchStateOnCompletion:
        include: flag
        default: true
        description: Start again from the first batch after completion or a version change.
      compartments:
        type: array
        maxItems: 128
        items:
          include: open
          required: [name, selector, budget]
          properties:
            name:
              type: string
              minLength: 1
              maxLength: 128
              x-kubernetes-validations:
                - rule: self != '__default__'
                  message: the name __default__ is taken; choose another
            selector: {include: selector}
            budget: {include: budget}
            strategy: {include: strategy}
        x-kubernetes-validations:
          - rule: self.all(a, self.exists_one(b, a.name == b.name))
            message: give each compartment a name of its own
          - rule: self.all(a, self.exists_one(b, a.selector == b.selector))
            message: give each compartment a selector of its own
