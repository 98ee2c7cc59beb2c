/* A thin layer over epoll, timerfd and signalfd. Functions that can fail set errno. */
#include "base/loop.h"

#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <time.h>

int loop_open(void)
{
	return epoll_create1(EPOLL_CLOEXEC);
}

int loop_step(int loop, int timeout_ms)
{
	struct epoll_event event;
	int count = epoll_wait(loop, &event, 1, timeout_ms);

	if (count <= 0)
		return count < 0 && errno != EINTR ? -1 : 0;

	struct watch *watch = event.data.ptr;

	watch->ready(watch);
	return 1;
}

int watch_set(struct watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };
	int change = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events != watch->events && epoll_ctl(watch->loop, change, watch->fd, &event) < 0 &&
	    events)
		return -1;
	watch->events = events;
	return 0;
}

void watch_close(struct watch *watch)
{
	/* Closing alone would leave it in the loop for as long as any copy of it is open. */
	watch_set(watch, 0);
	fd_close(&watch->fd);
}

int timer_set(struct watch *timer, uint64_t ms)
{
	struct itimerspec when = { .it_value = { (time_t)(ms / 1000),
						 (long)(ms % 1000) * 1000000 } };

	if (timer->fd < 0 && ms == 0)
		return 0;
	if (timer->fd < 0)
		timer->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (timer->fd < 0 || timerfd_settime(timer->fd, 0, &when, NULL) < 0)
		return -1;
	return watch_set(timer, EPOLLIN);
}

int signals_watch(struct watch *watch, sigset_t set)
{
	if (sigprocmask(SIG_BLOCK, &set, NULL) < 0)
		return -1;
	watch->fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return watch->fd < 0 ? -1 : watch_set(watch, EPOLLIN);
}

int signals_next(struct watch *watch)
{
	struct signalfd_siginfo info;

	return read(watch->fd, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : 0;
}

uint64_t clock_now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}
