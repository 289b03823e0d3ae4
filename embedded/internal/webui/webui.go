// Package webui serves Temporal's Web UI to those who hold its link.
package webui

import (
	"crypto/rand"
	"crypto/subtle"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/temporalio/ui-server/v2/server/api"
	"github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
)

const tokenParameter = "token"

// Server is a running Web UI.
type Server struct {
	http    *http.Server
	address string
	port    string
	// token lasts as long as the server: a browser hands its cookie to whoever has the port next.
	token string
}

// Serve serves the UI for one namespace of the Temporal server at conn. It closes listener on Close.
func Serve(listener net.Listener, conn *grpc.ClientConn, namespace string) (*Server, error) {
	pages, err := routes(conn, namespace)
	if err != nil {
		return nil, err
	}
	s := &Server{address: listener.Addr().String(), port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), token: rand.Text()}
	s.http = &http.Server{Handler: s.guard(http.NewCrossOriginProtection().Handler(pages)), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = s.http.Serve(listener) }() // ends with Close
	return s, nil
}

// URL returns the link that lets a browser in.
func (s *Server) URL() string { return "http://" + s.address + "/?" + tokenParameter + "=" + s.token }

// Close stops serving.
func (s *Server) Close() error { return s.http.Close() }

// routes assembles the UI from its parts, because its own server opens a port with no guard.
func routes(conn *grpc.ClientConn, namespace string) (http.Handler, error) {
	settings, err := config.NewConfigProviderWithRefresh(&config.Config{EnableUI: true, DefaultNamespace: namespace, DisableNewsFetch: true})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err != nil {
		return nil, err
	}
	if assets, err = fs.Sub(assets, "local"); err != nil {
		return nil, err
	}
	e := echo.New()
	e.Use(middleware.Secure())
	v1 := e.Group("/api/v1")
	v1.GET("/settings", api.GetSettings(settings))
	v1.GET(api.WorkflowRawHistoryUrl, api.WorkflowRawHistoryHandler(workflowservice.NewWorkflowServiceClient(conn)))
	v1.Any("/*", api.TemporalAPIHandler(settings, nil, conn))
	route.SetRenderRoute(e, "")
	return e, route.SetUIRoutes(e, "", assets)
}

func (s *Server) guard(next http.Handler) http.Handler {
	// Browsers share cookies between the ports of a host, so each UI needs a name of its own.
	cookieName := "sluice_ui_" + s.port
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Any port is fine, for the sake of SSH tunnels.
		if host, _, _ := net.SplitHostPort(r.Host); host != "127.0.0.1" && host != "localhost" {
			http.Error(w, "The Web UI answers only as 127.0.0.1 or localhost.", http.StatusForbidden)
			return
		}
		if query := r.URL.Query(); s.isToken(query.Get(tokenParameter)) {
			http.SetCookie(w, &http.Cookie{Name: cookieName, Value: s.token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
			query.Del(tokenParameter)
			target := *r.URL
			target.Scheme, target.Host, target.RawQuery = "http", r.Host, query.Encode()
			http.Redirect(w, r, target.String(), http.StatusSeeOther)
			return
		}
		if cookie, err := r.Cookie(cookieName); err != nil || !s.isToken(cookie.Value) {
			http.Error(w, "Open the link that `sluice up` printed. It changes with every start.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) isToken(text string) bool {
	return subtle.ConstantTimeCompare([]byte(text), []byte(s.token)) == 1
}
