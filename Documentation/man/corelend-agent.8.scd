corelend-agent(8)

; SPDX-License-Identifier: MIT

# NAME

corelend-agent - tune how every program on the machine uses the cores

# SYNOPSIS

*corelend-agent* [_OPTION_]...

# DESCRIPTION

The system agent tunes every program that runs under *corelend run* or links corelend's libraries.
It runs as root, in the foreground, and needs the *corelend* kernel module. It is usually started by
*corelend-agent.service*, which also loads the module.

When it ends, crashes or stalls, every program gets its own settings back and runs on. The next
agent takes those programs over.

It logs to standard error. Under systemd each message has a priority, and the agent reports when it
is ready. It answers the watchdog while it has clients, and does not wake while it has none.

# OPTIONS

*--config* _FILE_
	Read _FILE_ in place of _/etc/corelend/agent.conf_. See *corelend-agent.conf*(5).

*--dry-run*
	Observe and advise, and change nothing, whatever the file says.

*--check*
	Only check the file. Prints nothing if it is good.

*--show*
	Only print the settings that the file amounts to, defaults included.

*--json*
	The same, as JSON: an object for each section, with the values as strings.

*--restore*
	Only give back the affinity masks that were left narrowed when an agent was killed together with
	its guardian process, *corelend-guard*. The unit runs this whenever the agent has ended.

*--local* _SOCKET_
	Serve one user, without the module, on the listening socket that is standard input.
	*corelend run* does this when no system agent runs. Only a file named by *--config* is read.

*--help*, *--version*
	Print the usage, or the version.

# SIGNALS

*SIGHUP*
	Read the file again. If it is bad, the error is logged and the earlier settings stay in force.

*SIGTERM*, *SIGINT*
	Give every program its own settings back, and end.

# EXIT STATUS

0 after a signal to end, 2 for bad usage, 78 for a bad file, and 1 for any other failure.

# FILES

_/etc/corelend/agent.conf_
	The settings. It need not exist.

_/run/corelend/agent.sock_
	Where programs join, and where *corelend*(1) asks.

_/run/corelend/metrics.prom_
	The metrics, in Prometheus's text format.

_/var/lib/corelend/store.db_
	What has been learnt, for each user apart.

_/sys/kernel/corelend/_, _/sys/fs/bpf/corelend/_
	The module's view of each client, and the pinned maps.

# EXAMPLES

Watch what the agent would do, before letting it:

```
systemctl stop corelend-agent
modprobe corelend
corelend-agent --dry-run
```

# SEE ALSO

*corelend*(1), *corelend-agent.conf*(5)
