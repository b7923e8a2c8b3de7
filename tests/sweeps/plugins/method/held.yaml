# Experience Replay that can be held in mid-task
_target_: held_method.Held
memory_size: 50
label: ${seed}
trouble: null
