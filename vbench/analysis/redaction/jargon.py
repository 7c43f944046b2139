"""The words of well-known tunings, which may be published though vbench's source lacks them."""

SYSCTLS = """
    autocorking autogroup backlog balancing bbr bonding centisecs compaction congestion
    conntrack cubic dctcp defrag dsack ecn expire fastopen granularity hugepages hugetlb kbytes
    khugepaged lowat madvise netdev netfilter nmi notsent optmem overcommit proactiveness qdisc
    reclaim rmem sack shmall shmmax shmmni somaxconn swappiness syncookies timestamps vfs
    wakeup watchdog watermark wmem writeback writethrough
"""
KERNEL_ARGUMENTS = """
    acpi apic apicv aspm audit avic clocksource cstate eibrs ept hugepagesz ibpb ibrs idle iommu
    irqaffinity isolcpus kaslr kpti l1tf mce mds mitigations mwait nocb nocbs nohz nokaslr nopti
    nosmt nosoftlockup nospectre nowatchdog npt pcie ple pml preempt pstate pti rcu rcupdate
    retbleed retpoline skew spectre srbds ssbd tdp threadirqs tsc tsx voluntary vpid
"""
CPU_MODELS = """
    broadwell cascadelake cooperlake denverton epyc genoa graniterapids haswell icelake
    ivybridge milan nehalem neoverse opteron penryn rome sandybridge sapphirerapids sierraforest
    skylake snowridge turin westmere
"""
OTHERS = """
    accelerator balanced bfq conservative deadline gauss kyber libaio mmap ondemand pareto
    partitioning posixaio powersave psync pvsync schedutil uring userspace zipf zlib zstd
"""
JARGON = frozenset(f"{SYSCTLS} {KERNEL_ARGUMENTS} {CPU_MODELS} {OTHERS}".split())
