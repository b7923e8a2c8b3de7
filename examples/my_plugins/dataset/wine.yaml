# Three wine cultivars, from 13 measurements
_target_: wine.read
