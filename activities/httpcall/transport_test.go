package httpcall_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/activities/httpcall"
	"github.com/sluiceflow/sluice/flow"
)

func TestARequestIsSentOnceWhenItsConnectionFails(t *testing.T) {
	for _, request := range []httpcall.Request{{Method: "POST", Body: []byte("{}")}, {Method: "POST"}, {Method: "DELETE"}, {Method: "GET"}} {
		var received atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); r.URL.Path == "/charge" {
				received.Add(1)
				panic(http.ErrAbortHandler)
			}
		}))
		defer server.Close()
		ctx := flow.NewContext(t.Context(), flow.Info{Key: "k"}, flow.Data{}, flow.Data{})
		_, err := httpcall.Request{Method: "GET", URL: server.URL}.Do(ctx)
		require.NoError(t, err)

		request.URL = server.URL + "/charge"
		_, err = request.Do(ctx)
		assert.Error(t, err, request.Method)
		assert.EqualValues(t, 1, received.Load(), request.Method)
	}
}

func TestAConnectionThatClosedWhileIdleFailsNoRequest(t *testing.T) {
	var received atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { received.Add(1) }))
	defer server.Close()
	closeReused := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		if info.Reused {
			_ = info.Conn.Close()
		}
	}}
	ctx := flow.NewContext(httptrace.WithClientTrace(t.Context(), closeReused), flow.Info{Key: "k"}, flow.Data{}, flow.Data{})
	for range 3 {
		_, err := httpcall.Request{Method: "POST", URL: server.URL, Body: []byte("{}")}.Do(ctx)
		require.NoError(t, err)
	}
	assert.EqualValues(t, 3, received.Load())
}
