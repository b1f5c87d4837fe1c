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
or after a blank begins a comment. A value may stand in double quotes. The file is UTF-8 of at most
1 MiB, and a line has at most 199 bytes before its comment.

An unknown key, a key that is set twice and a value out of range are errors. The first error is
reported with its line, and nothing in the file is used.

# [agent]

*dry_run* = *yes* | *no*
	Observe and advise, and change nothing. The default is *no*.

*log_level* = *error* | *warning* | *notice* | *info* | *debug*
	The least urgent messages to log. *notice*, the default, has starts and reloads. *info* adds
	each program that joins or leaves, and *debug* every decision with its reason.

# [knobs]

The knobs of *corelend run --set*, which *corelend*(1) describes: *backend*, *budget*, *capacity*,
*threads*, *placement*, *workers* and *dispatch*. One that is set here is fixed for every program
whose user has not set it. They are defaults, not limits. A program whose knobs change in a reload
is tuned afresh.

# [limits]

*never_lend* = _CPUS_
	CPUs on which no program's workers are put, as in *0-3,8*. Programs' own threads may still run
	there. This key may be repeated, and the lists add up. By default there are none.

*clients_per_user* = _N_
	How many of one user's programs are tuned at once, from 1 to 1024, which is the default.
	Further ones run untuned, with a note. Lowering it drops no program that has joined.

*lent_cpus_per_user* = _N_ | *all*
	How many CPUs one user's programs may borrow at once. The default is *all*.

# [metrics]

*file* = _PATH_
	Where to write the metrics: a whole path that ends in _.prom_, or nothing for none. The default
	is _/run/corelend/metrics.prom_. The file is replaced in one step, and removed when the agent
	ends. The unit may also write in _/var/lib/prometheus/node-exporter_; any other directory must
	be added to its *ReadWritePaths=*.

*period* = _SECONDS_
	The time between writes, from 1 to 86400. The default is 15. Once the last program's leaving
	has been written, nothing is until another joins.

*programs* = *yes* | *no*
	Add figures for each program, labelled with its process, user and name. Only root and *group*
	can then read the file, but an exporter shows them to whoever can reach it. The default is
	*no*: the file has only totals, and anyone can read it.

*group* = _NAME_
	The group that may read a file with *programs*. By default there is none.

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
