_target_: planted.Route
