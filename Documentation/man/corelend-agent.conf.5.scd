corelend-agent.conf(5)

; SPDX-License-Identifier: MIT

# NAME

corelend-agent.conf - settings for corelend's system agent

# SYNOPSIS

_/etc/corelend/agent.conf_

# DESCRIPTION

*corelend-agent*(8) reads this file when it starts, and again on *SIGHUP*. Every setting takes
effect on a reload, also for running programs. The agent that *corelend run* starts when there is no
system agent does not read it.

Each line is a *[*_section_*]*, a _key_ *=* _value_, or blank. A *#* or *;* at the start of a line
or after a space begins a comment. A value may be in double quotes. The file is UTF-8 of at most
1 MiB, and a line has at most 199 bytes before its comment.

An unknown key, a key that is set twice and a value out of range are errors. The first error is
reported with its line number, and nothing in the file is then used.

# [agent]

*dry_run* = *yes* | *no*
	Only report what would be done, and change nothing. The default is *no*.

*log_level* = *error* | *warning* | *notice* | *info* | *debug*
	How much to log. *error* logs errors in this file, and whatever makes the agent exit. *warning*
	adds what could not be done, such as a program that runs untuned. *notice*, the default, adds
	starts and reloads. *info* adds each program that registers or leaves, and *debug* adds every
	decision with its reason.

*all* = *yes* | *no*
	Tune every ordinary process, as if it were named under *[attach]*. The default is *no*.

# [attach]

Programs to tune as they run, as by *corelend attach*: see *corelend*(1). Each key may be repeated,
for up to 64 names in all. Their *gang* and *placement* are those under *[knobs]*.

*unit* = _NAME_
	The processes of a systemd unit or slice, whenever it runs.

*cgroup* = _PATH_
	The processes in that cgroup and beneath it.

*pid* = _PID_
	The process that has this ID when the file is read, and its descendants. After a reboot that
	is another one, so prefer a unit.

# [knobs]

The knobs of *corelend run --set*, which *corelend*(1) describes: *backend*, *budget*, *capacity*,
*threads*, *placement*, *workers*, *dispatch*, *gang*, *resize* and *loops*. A knob that is set here
is fixed for every program, unless its user sets another value. So these are defaults, and not
limits. If a reload changes a program's knobs, its tuning starts again.

# [limits]

*never_lend* = _CPUS_
	CPUs that are never lent to serial programs, as in *0-3,8*. Programs' own threads may still run
	there. This key may be repeated, and the lists add up. By default there are none.

*clients_per_user* = _N_
	How many of one user's programs are tuned at once, from 1 to 1024, which is the default.
	Further programs run untuned, and their report says so. Lowering this does not affect programs
	that are already being tuned.

*lent_cpus_per_user* = _N_ | *all*
	How many CPUs one user's programs may borrow at once. The default is *all*.

# [metrics]

*file* = _PATH_
	Where to write the metrics: an absolute path that ends in _.prom_. If it is empty, none are
	written. The default
	is _/run/corelend/metrics.prom_. The file is replaced atomically, and is removed when the agent
	exits. The systemd unit may also write in _/var/lib/prometheus/node-exporter_. For any other
	directory, add it to the unit's *ReadWritePaths=*.

*period* = _SECONDS_
	The time between writes, from 1 to 86400. The default is 15. The file is written once more after
	the last program has left, and then not until another one registers.

*programs* = *yes* | *no*
	Add figures for each program, labelled with its process, user and name. Only root and *group*
	can then read the file. Note that an exporter in that group shows the figures to anyone who can
	reach its port. With *no*, the default, the file has only totals, and anyone can read it.

*group* = _NAME_
	The group that may read the file when *programs* is *yes*. By default there is none.

# EXAMPLES

```
[limits]
never_lend = 0-1	# these take the network's interrupts
lent_cpus_per_user = 8

[metrics]
file = /var/lib/prometheus/node-exporter/corelend.prom
```

# SEE ALSO

*corelend*(1), *corelend-agent*(8)
