# @package _global_
# Fashion-MNIST: 70,000 pictures of clothes
defaults: [mnist, _self_]
dataset:
  sources:
    path:
      folders: [fashion_mnist, fashion-mnist, FashionMNIST, /usr/share/datasets/fashion-mnist]  # the last is Debian's
      hub: zalando-datasets/fashion_mnist
  class_names: [T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot]
  template: a photo of a {}.
