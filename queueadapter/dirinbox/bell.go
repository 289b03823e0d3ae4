package dirinbox

import "github.com/fsnotify/fsnotify"

// bell rings when a name appears in a folder. It is only a hint to list the folder
// sooner, so a bell that can't be set up, or that misses a name, does no harm.
type bell struct {
	dir      string
	notifier *fsnotify.Watcher
	rung     chan struct{}
	done     chan struct{}
}

func newBell(dir string) *bell {
	b := &bell{dir: dir, rung: make(chan struct{}, 1), done: make(chan struct{})}
	if notifies {
		if notifier, err := fsnotify.NewWatcher(); err == nil {
			b.notifier = notifier
			go b.listen()
		}
	}
	return b
}

func (b *bell) listen() {
	defer close(b.done)
	for {
		select {
		case event, open := <-b.notifier.Events:
			if !open {
				return
			} else if !event.Has(fsnotify.Create) {
				continue
			}
		case <-b.notifier.Errors: // An overflow: names were missed.
		}
		select {
		case b.rung <- struct{}{}:
		default:
		}
	}
}

// attach starts to listen to a folder that was missing, or has been replaced.
func (b *bell) attach() {
	if b.notifier != nil && len(b.notifier.WatchList()) == 0 {
		_ = b.notifier.Add(b.dir)
	}
}

func (b *bell) close() {
	if b.notifier != nil {
		_ = b.notifier.Close()
		<-b.done
	}
}
