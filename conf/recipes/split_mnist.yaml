methods:
  dgr:
    method.generator: vae
    method.latents: 100
    method.hidden: [400, 400]
    method.generator_steps: 0  # as many as the model takes
  er:
    method.reserve_for_later_tasks: true
    method.mixing: weighted
  ewc:
    method.fisher: exact
    scenarios:
      til: {method.strength: 1e7}
      dil: {method.strength: 1e6}
      cil: {method.strength: 1e8}
  # The published score also has memory_budget=2000.
  icarl:
    method.temperature: 2.0  # as in the code behind the published number
  # As in the authors' code when the published numbers were made: T² times the mean over classes, padded with zeros.
  lwf:
    method.strength: 4.0
    method.mean_over_classes: true
    method.suppress_new_classes: true
    method.mixing: weighted
  # As in the code behind the published numbers, the path integral includes the penalty's gradient.
  si:
    method.damping: 0.1
    method.gradient: total
    scenarios:
      til: {method.strength: 50.0}
      dil: {method.strength: 500.0}
      cil: {method.strength: 0.5}
