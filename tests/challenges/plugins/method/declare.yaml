_target_: planted.Declare
reference: null
