_target_: shrink.Shrink
