package queue

import (
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/pattern"
)

// router finds the flow that expects an arrival. A route that starts a flow goes before one to a wait.
type router struct {
	files  []fileRoute
	events map[string]flow.Route
	known  map[string]bool
}

func routeID(file, event string) string { return file + "/" + event }

type fileRoute struct {
	flow.Route
	pattern *pattern.Pattern
}

func newRouter(settings *Settings) router {
	r := router{events: map[string]flow.Route{}, known: map[string]bool{}}
	if settings == nil {
		return r
	}
	for _, starts := range []bool{true, false} {
		for _, route := range settings.Routes {
			if id := routeID(route.File, route.Event); starts == (route.Stage == "") && !r.known[id] {
				r.known[id] = true
				r.add(route)
			}
		}
	}
	return r
}

func (r *router) add(route flow.Route) {
	if route.Event != "" {
		r.events[route.Event] = route
	} else if compiled, err := pattern.Compile(route.File); err == nil {
		r.files = append(r.files, fileRoute{route, compiled})
	}
}

func (r *router) find(entry *Entry) (route flow.Route, captures map[string]string, found bool) {
	if entry.Kind == flow.EventArrival {
		route, found = r.events[entry.Name]
		return route, nil, found
	}
	for _, file := range r.files {
		if captures, found = file.pattern.Match(entry.Name); found {
			return file.Route, captures, true
		}
	}
	return route, nil, false
}

// NearestRoute returns the route whose pattern or event name an unexpected arrival is closest to.
func (s *State) NearestRoute(arrival flow.Arrival) (nearest flow.Route, found bool) {
	if s.Settings == nil {
		return nearest, false
	}
	best := 0
	for _, route := range s.Settings.Routes {
		source := route.File
		if arrival.Kind == flow.EventArrival {
			source = route.Event
		}
		if compiled, err := pattern.Compile(source); err == nil {
			if distance := compiled.Distance(arrival.Name); !found || distance < best {
				nearest, best, found = route, distance, true
			}
		}
	}
	return nearest, found
}
