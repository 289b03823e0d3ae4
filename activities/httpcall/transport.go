package httpcall

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/sluiceflow/sluice/flow"
)

// maxIdle is shorter than any usual keep-alive timeout, so that a server does not
// close a connection just as a request sets out on it. Stages in a row still share one.
const maxIdle = 500 * time.Millisecond

var errNoResponse = errors.New("the connection was lost before a response came; the server may have received the request")

// onceTransport sends each request at most once. When a reused connection fails, Go's
// transport sends a GET, or any request with an Idempotency-Key, again on another.
type onceTransport struct{ *http.Transport }

// sentKey finds, in a request's context, the flag that the server may have the request.
type sentKey struct{}

func newTransport() onceTransport {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		transport = standard.Clone()
	}
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.IdleConnTimeout = flow.MaxInFlight, flow.MaxInFlight, maxIdle
	// Proxy is the one hook that comes before each try and can refuse it.
	proxy := transport.Proxy
	transport.Proxy = func(request *http.Request) (*url.URL, error) {
		if request.Context().Value(sentKey{}).(*atomic.Bool).Load() {
			return nil, errNoResponse
		} else if proxy == nil {
			return nil, nil
		}
		return proxy(request)
	}
	return onceTransport{transport}
}

func (t onceTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	var sent atomic.Bool
	var conn atomic.Pointer[net.Conn]
	ctx := httptrace.WithClientTrace(context.WithValue(request.Context(), sentKey{}, &sent), &httptrace.ClientTrace{
		GotConn:      func(info httptrace.GotConnInfo) { conn.Store(&info.Conn) },
		WroteHeaders: func() { sent.Store(!safeToResend(*conn.Load())) },
	})
	return t.Transport.RoundTrip(request.WithContext(ctx))
}

// safeToResend is asked just before a request leaves its buffer. Nothing leaves on a
// connection that is closed already, and HTTP/2 sends again only what the server has refused.
func safeToResend(conn net.Conn) bool {
	if secure, ok := conn.(*tls.Conn); ok && secure.ConnectionState().NegotiatedProtocol == "h2" {
		return true
	}
	return errors.Is(conn.SetWriteDeadline(time.Time{}), net.ErrClosed)
}
