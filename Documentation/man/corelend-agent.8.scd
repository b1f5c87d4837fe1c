corelend-agent(8)

; SPDX-License-Identifier: MIT

# NAME

corelend-agent - tune the programs of all users that use corelend

# SYNOPSIS

*corelend-agent* [_OPTION_]...

# DESCRIPTION

The system agent tunes the programs that load one of corelend's libraries, because they were linked
with it or started by *corelend run*, and those that root names with *corelend attach*. It divides
the cores fairly among their users, and only observes other programs. It runs as root, in the foreground, and needs the *corelend* kernel module. It
is usually started by *corelend-agent.service*, which also loads the module.

If it exits, crashes or stalls, the programs continue with their own settings. The next agent takes
them over, as it does programs that started before any agent.

It logs to standard error. Under systemd each message has a priority, and the agent reports when it
is ready. It uses systemd's watchdog timer only while it is tuning programs, and does not wake up
while there are none.

# OPTIONS

*--all*
	Tune every ordinary process, as if root had named it. Kernel threads, real-time processes, init
	and the agent itself are never touched.

*--config* _FILE_
	Read _FILE_ instead of _/etc/corelend/agent.conf_. See *corelend-agent.conf*(5).

*--dry-run*
	Only report what would be done, and change nothing. This overrides the configuration file.

*--check*
	Check the configuration file, and exit. Prints the first error with its line number, or nothing.

*--show*
	Print all settings, including the defaults, and exit.

*--json*
	Like *--show*, but as JSON. There is an object for each section, and the values are strings.
	Under *attach* they are arrays of strings.

*--restore*
	Restore any affinity masks that an earlier agent left narrowed, and exit. That is needed if the
	agent was killed together with its watchdog process, *corelend-guard*. The systemd unit runs
	this whenever the agent has exited.

*--local* _SOCKET_
	Run as a local agent, which serves one user and needs no module. Standard input must be the
	listening socket. *corelend run* uses this when no system agent is running. A configuration file
	is read only if *--config* names one.

*--help*, *--version*
	Print the usage, or the version.

# SIGNALS

*SIGHUP*
	Read the configuration file again. If it has an error, that is logged and the old settings stay.

*SIGTERM*, *SIGINT*
	Give every program its own settings back, and exit.

# EXIT STATUS

0 after *SIGTERM* or *SIGINT*, 2 for bad usage, 78 for an error in the configuration file, and 1 for
any other failure.

# FILES

_/etc/corelend/agent.conf_
	The configuration file, which is optional.

_/run/corelend/agent.sock_
	The socket to which programs and *corelend*(1) connect.

_/run/corelend/metrics.prom_
	The metrics, in Prometheus's text format.

_/var/lib/corelend/store.db_
	What has been learnt, kept separately for each user.

_/sys/kernel/corelend/_, _/sys/fs/bpf/corelend/_
	The module's files for each tuned program, and the pinned BPF maps.

# EXAMPLES

See what the agent would do, without letting it change anything:

```
systemctl stop corelend-agent
modprobe corelend
corelend-agent --dry-run
```

# SEE ALSO

*corelend*(1), *corelend-agent.conf*(5)
