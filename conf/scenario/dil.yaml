# Domain-incremental: same labels; scenario.shift=domain, rotate, permute, fold or shard
_target_: mmcl_bench.scenarios.incremental_domains.DomainIncremental
shift: auto
class_order: shuffled
domain_order: null
