_target_: planted.Turn
sides: []
