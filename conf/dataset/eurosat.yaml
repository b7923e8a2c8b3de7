# @package _global_
# EuroSAT: satellite photos of 10 kinds of land
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [eurosat, EuroSAT_RGB], hub: tanganke/eurosat}
  image_size: 64
  template: a centered satellite photo of {}.
  class_phrases:
    AnnualCrop: annual crop land
    Forest: forest
    HerbaceousVegetation: brushland or shrubland
    Highway: highway or road
    Industrial: industrial buildings or commercial buildings
    Pasture: pasture land
    PermanentCrop: permanent crop land
    Residential: residential buildings or homes or apartments
    River: river
    SeaLake: lake or sea
