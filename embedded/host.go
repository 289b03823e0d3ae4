package embedded

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/sluiceflow/sluice/embedded/internal/services"
	"github.com/sluiceflow/sluice/embedded/internal/store"
)

const frontendPort = 7233

// host is the server while this process runs it.
type host struct {
	listener net.Listener
	store    *store.Store
	services *services.Services

	stopAdmitting context.CancelFunc
	admitting     sync.WaitGroup
}

// startHost starts the server. The caller holds the lock.
func startHost(ctx context.Context, f folder, cfg Config) (_ *host, err error) {
	if err := f.prepare(); err != nil {
		return nil, err
	}
	keys, err := f.tlsConfig()
	if err != nil {
		return nil, err
	}
	listener, err := listen(frontendPort)
	if err != nil {
		return nil, err
	}
	h := &host{listener: listener, stopAdmitting: func() {}}
	defer func() {
		if err != nil {
			err = errors.Join(err, h.stop())
		}
	}()

	// Those who dial from here on wait in the listener's queue until the server is ready.
	self := address{HostPort: listener.Addr().String(), Name: strings.ToLower(rand.Text()) + hostDomain}
	text, err := json.Marshal(self)
	if err != nil {
		return nil, err
	}
	if err := replaceFile(f.addressFile(), text); err != nil {
		return nil, err
	}
	if h.store, err = store.Open(f.serverDir(), cfg.Logger); err != nil {
		return nil, err
	}
	h.services, err = services.Start(ctx, services.Config{
		Store:            h.store,
		Retention:        cfg.Retention,
		SearchAttributes: cfg.SearchAttributes,
		Address:          self.HostPort,
		TLS:              keys,
		Logger:           cfg.Logger,
	})
	if err != nil {
		return nil, err
	}

	serverKeys := keys.Clone()
	serverKeys.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		// A client that fails here dials again at once. After a failure in gRPC it would back off.
		if h.services.Stopping() || strings.HasSuffix(hello.ServerName, hostDomain) && hello.ServerName != self.Name {
			return nil, errors.New("the client needs another host")
		}
		return nil, nil
	}
	admitCtx, cancel := context.WithCancel(context.Background())
	h.stopAdmitting = cancel
	h.admitting.Go(func() { h.admit(admitCtx, serverKeys) })
	return h, nil
}

// admit passes the connections that prove to hold the key on to the frontend.
func (h *host) admit(ctx context.Context, keys *tls.Config) {
	for {
		raw, err := h.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(retryInterval) // out of file descriptors
			continue
		}
		h.admitting.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
			defer cancel()
			conn := tls.Server(raw, keys)
			if conn.HandshakeContext(ctx) != nil || h.services.Frontend().Add(ctx, conn) != nil {
				_ = raw.Close()
			}
		})
	}
}

func (h *host) stop() error {
	var errs []error
	if h.services != nil {
		errs = append(errs, h.services.Stop())
	}
	errs = append(errs, h.listener.Close())
	h.stopAdmitting()
	h.admitting.Wait()
	if h.store != nil {
		errs = append(errs, h.store.Close())
	}
	return errors.Join(errs...)
}
