# Adam with decoupled weight decay
defaults: [adam, _self_]
weight_decay: 0.01
decoupled: true
