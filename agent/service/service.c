// SPDX-License-Identifier: MIT
#include "agent/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "agent/decide.h"
#include "agent/named/named.h"
#include "agent/service/configuration_file.h"
#include "agent/service/metrics.h"
#include "common/units.h"

/* So that a ping or two may be late. */
#define PINGS_PER_TIMEOUT 3

#define service_of(ticker, member) \
	((struct service *)((char *)(ticker)-offsetof(struct service, member)))

/* The system's file need not exist. A link to nowhere is a mistake, though. */
static const char *find_file(const struct service *service)
{
	if (service->path || !service->system)
		return service->path;
	if (faccessat(AT_FDCWD, CONFIGURATION_SYSTEM_PATH, F_OK, AT_SYMLINK_NOFOLLOW) &&
	    errno == ENOENT)
		return NULL;
	return CONFIGURATION_SYSTEM_PATH;
}

bool service_configure(struct service *service)
{
	struct configuration configuration = configuration_defaults(service->system);
	const char *path = find_file(service);
	char error[CONFIGURATION_ERROR_SIZE];

	if (path && !configuration_read(&configuration, path, error)) {
		log_at(LOG_ERR, "%s", error);
		return false;
	}
	configuration.dry_run |= service->dry_run;
	configuration.all |= service->all;
	service->agent->configuration = configuration;
	log_set_level(configuration.log_level);
	return true;
}

static void write_metrics(struct ticker *ticker)
{
	struct service *service = service_of(ticker, metrics);
	const char *path = service->agent->configuration.metrics.file;
	int error = *path ? metrics_write(service->agent, !service->stale) : 0;

	if (error && error != service->metrics_error)
		agent_log("cannot write the metrics to %s: %s%s", path, strerror(-error),
			  error == -EROFS ? "; a unit needs its directory in ReadWritePaths=" : "");
	service->metrics_error = error;
}

static void renew_metrics(struct service *service)
{
	service->metrics.period_ns = service->agent->configuration.metrics.period_seconds * SECOND;
	service->metrics_error = 0;
	ticker_tick(&service->metrics);
}

/* A collector would go on publishing the last figures as if they were current. */
static void withdraw_metrics(const char *path)
{
	if (*path)
		unlink(path);
}

/* An agent with no clients holds nobody's settings, so the watchdog is off and lets it sleep. */
static void ping(struct ticker *ticker)
{
	struct service *service = service_of(ticker, watchdog);
	const struct client *client;
	unsigned int clients = 0;

	TAILQ_FOREACH(client, &service->agent->clients, link)
		clients++;
	sd_notifyf(0, "WATCHDOG=1\nWATCHDOG_USEC=%" PRIu64 "\nSTATUS=%u program%s%s",
		   clients ? service->watchdog_us : 0, clients, clients == 1 ? "" : "s",
		   service->agent->configuration.dry_run ? ", dry run" : "");
}

static void announce(struct service *service)
{
	renew_metrics(service);
	if (service->watchdog_us)
		ticker_tick(&service->watchdog);
	sd_notify(0, "READY=1");
}

static int on_hangup(sd_event_source *source, const struct signalfd_siginfo *signal, void *context)
{
	struct service *service = context;
	struct agent *agent = service->agent;
	struct metrics_settings before = agent->configuration.metrics;
	struct client *client;

	sd_notify(0, "RELOADING=1");
	service->stale = !service_configure(service);
	if (service->stale)
		log_at(LOG_ERR, "not reloaded: the earlier settings stay in force");
	else
		log_at(LOG_NOTICE, "reloaded the settings%s",
		       agent->configuration.dry_run ? ": this is a dry run" : "");
	if (strcmp(before.file, agent->configuration.metrics.file))
		withdraw_metrics(before.file);
	TAILQ_FOREACH(client, &agent->clients, link)
		decision_reconfigure(client);
	if (!service->stale)
		named_reconfigure(agent);
	announce(service);
	return 0;
}

int service_start(struct service *service)
{
	int error = sd_event_add_signal(service->agent->event, NULL, SIGHUP, on_hangup, service);

	service->metrics = (struct ticker){ .agent = service->agent, .tick = write_metrics };
	if (error >= 0)
		error = ticker_start(&service->metrics);
	if (!error && sd_watchdog_enabled(0, &service->watchdog_us) > 0) {
		service->watchdog = (struct ticker){
			.agent = service->agent,
			.tick = ping,
			.period_ns = service->watchdog_us * MICROSECOND / PINGS_PER_TIMEOUT,
		};
		error = ticker_start(&service->watchdog);
	}
	if (!error)
		announce(service);
	return error;
}

void service_stop(struct service *service)
{
	sd_notify(0, "STOPPING=1");
	ticker_stop(&service->metrics);
	ticker_stop(&service->watchdog);
	withdraw_metrics(service->agent->configuration.metrics.file);
}
