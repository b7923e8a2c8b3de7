methods:
  # It trains nothing either way; unfrozen, it shares the other methods' feature cache.
  rail:
    backbone.frozen: false
  zscl:
    method.reference:
      flickr8k: {max_per_class: 48}
