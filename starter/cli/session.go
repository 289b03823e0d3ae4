package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"

	"github.com/sluiceflow/sluice/embedded"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/queueadapter/bucketinbox"
	"github.com/sluiceflow/sluice/queueadapter/natsinbox"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/starter/cli/internal/datadir"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/store/bucketstore"
	"github.com/sluiceflow/sluice/worker"
)

// session is a command's hold on a project's server and store.
type session struct {
	*app
	// project is nil while the project file is invalid, and invalid says why.
	project *project
	invalid error

	folder   datadir.Dir
	settings datadir.Settings
	temporal client.Options
	// server is nil on a cluster.
	server  *embedded.Server
	store   store.Store
	closers []func() error
}

// newSession loads the project, or else recalls how it was when it was last valid. It starts nothing.
func (a *app) newSession() (_ *session, err error) {
	s := &session{app: a}
	if s.folder, err = a.dataFolder(); err != nil {
		return nil, err
	}
	if s.project, s.invalid = a.load(); s.invalid == nil {
		return s, nil
	}
	var found bool
	if s.settings, found = s.folder.Recall(a.projectFile()); !found {
		return nil, s.invalid
	}
	return s, nil
}

// newValidSession is for commands that need the project's flows.
func (a *app) newValidSession() (*session, error) {
	s, err := a.newSession()
	if err != nil {
		return nil, err
	}
	return s, s.invalid
}

// withEngine calls use with a client that can execute nothing.
func (a *app) withEngine(ctx context.Context, use func(*session, *starter.Engine) error) error {
	s, err := a.newSession()
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.open(ctx, false); err != nil {
		return err
	}
	engine, err := starter.Dial(ctx, starter.Config{
		Project: s.settings.Name, Temporal: s.temporal, Codecs: a.Codecs, Store: s.store, Kinds: a.Kinds, Logger: a.logger,
	})
	if err != nil {
		return err
	}
	defer engine.Close()
	return use(s, engine)
}

// open reaches the server and the store. Call close even if it fails.
func (s *session) open(ctx context.Context, withUI bool) error {
	var proposedName string
	if s.project != nil {
		s.settings, proposedName = s.project.settings(s.Name)
	}
	// The embedded server goes first, since it refuses a data folder that must not be written to.
	if err := s.reachServer(ctx, withUI); err != nil {
		return err
	}
	if err := s.keepRecords(proposedName); err != nil {
		return fmt.Errorf("open data folder %s: %w", s.folder, err)
	}
	return s.openStore(ctx)
}

func (s *session) keepRecords(proposedName string) (err error) {
	if err = s.folder.Prepare(); err == nil && s.settings.Name == "" {
		s.settings.Name, err = s.folder.DefaultName(proposedName)
	}
	if err != nil {
		return err
	}
	return s.folder.Remember(s.projectFile(), s.settings)
}

func (s *session) reachServer(ctx context.Context, withUI bool) error {
	profile, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{})
	if err == nil && s.namesCluster(profile) {
		s.temporal, err = profile.ToClientOptions(envconfig.ToClientOptionsRequest{})
		s.temporal.HostPort = cmp.Or(s.temporal.HostPort, client.DefaultHostPort)
		s.temporal.Namespace = cmp.Or(s.temporal.Namespace, client.DefaultNamespace)
	}
	if err != nil {
		return fmt.Errorf("read Temporal's settings: %w", err)
	} else if s.temporal.HostPort != "" {
		return nil
	}
	s.server, err = embedded.Open(ctx, embedded.Config{
		Dir: string(s.folder), Retention: s.settings.Retention, UI: withUI, SearchAttributes: []string{starter.StatusAttribute}, Logger: s.logger,
	})
	if err != nil {
		return err
	}
	s.temporal, s.closers = s.server.ClientOptions(), append(s.closers, s.server.Close)
	return nil
}

// namesCluster is false for what the env command printed for this project, which holds only while that host is up.
func (s *session) namesCluster(profile envconfig.ClientConfigProfile) bool {
	if profile.TLS != nil && strings.HasPrefix(profile.TLS.ClientKeyPath, s.folder.Path("server")+string(filepath.Separator)) {
		return false
	}
	return profile.Address != "" || os.Getenv("TEMPORAL_PROFILE") != ""
}

func (s *session) openStore(ctx context.Context) error {
	location := cmp.Or(s.settings.Store, s.folder.Path("store"))
	inBucket := strings.Contains(location, "://")
	if !inBucket && !filepath.IsAbs(location) {
		location = filepath.Join(filepath.Dir(s.projectFile()), location)
	}
	area, err := store.Area(location, s.settings.Name)
	if err != nil {
		return err
	}
	if inBucket {
		bucket, err := bucketstore.Open(ctx, area, s.folder.Path("cache"))
		if err == nil {
			s.store, s.closers = bucket, append(s.closers, bucket.Close)
		}
		return err
	}
	s.store, err = store.OpenDir(area)
	return err
}

// close only logs its trouble, because the command's outcome stands.
func (s *session) close() {
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	if err := errors.Join(errs...); err != nil {
		s.logger.Warn("could not shut down cleanly", "cause", err)
	}
}

func (s *session) workerConfig() worker.Config {
	return worker.Config{
		Project: s.settings.Name, Temporal: s.temporal, Codecs: s.Codecs, Kinds: s.Kinds, Logger: s.logger,
		Flows: s.Flows, File: s.project.file, Stages: s.Stages, Reload: true,
		Store: s.store, Inboxes: s.Inboxes, OpenInbox: openInbox, Tune: s.Tune,
	}
}

func openInbox(ctx context.Context, project string, inbox flowfile.Inbox) (queueadapter.Source, error) {
	if inbox.Bucket != "" {
		return bucketinbox.New(ctx, bucketinbox.Config{URL: inbox.Bucket})
	}
	return natsinbox.New(natsinbox.Config{URL: inbox.NATS, Subject: inbox.Subject, Project: project})
}
