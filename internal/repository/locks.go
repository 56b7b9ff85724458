package repository

import (
	"sync"
)

// locks makes this engine's commands on one aggregate take turns, so that they do not conflict with
// each other. It holds a lock only while some command has it or waits for it.
type locks struct {
	mu     sync.Mutex
	byName map[string]*sharedLock
}

type sharedLock struct {
	sync.Mutex
	users int
}

func (l *locks) lock(name string) (unlock func()) {
	l.mu.Lock()
	shared := l.byName[name]
	if shared == nil {
		shared = new(sharedLock)
		l.byName[name] = shared
	}
	shared.users++
	l.mu.Unlock()
	shared.Lock()
	return func() {
		shared.Unlock()
		l.mu.Lock()
		defer l.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(l.byName, name)
		}
	}
}
