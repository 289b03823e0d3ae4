// Command bench compares Sluice with hand-written Temporal workflows and with DBOS Transact,
// and times its features as their input grows. Run it with "go -C bench run .".
//
// Data goes under $TMPDIR, which must be on a disk. The exit status is 1 if a result was wrong,
// and does not depend on the figures.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/sluiceflow/sluice/bench/side"
	"github.com/sluiceflow/sluice/bench/wide"
)

// sideCommand is the first argument with which this program starts itself as one side of a row.
const sideCommand = "side"

type options struct {
	json, quick, smoke   bool
	postgres, wide, full bool
	only                 []string
	profile              string
}

func main() {
	if len(os.Args) == 4 && os.Args[1] == sideCommand {
		if err := side.Serve(os.Args[2], os.Args[3]); err != nil {
			log.Fatal(err)
		}
		return
	}
	var o options
	flag.BoolVar(&o.json, "json", false, "print an array in JSON instead of a table")
	flag.BoolVar(&o.quick, "quick", false, "take fewer and shorter rounds")
	flag.BoolVar(&o.smoke, "smoke", false, "only check that each row works, at a tiny size")
	flag.BoolVar(&o.postgres, "postgres", false, "measure the overhead row on PostgreSQL")
	flag.BoolVar(&o.wide, "wide", false, "time each feature at a size and at ten times that, with $SLUICE_TEST_BINARY if it is set")
	flag.BoolVar(&o.full, "full", false, "with --wide, list 100,000 runs instead of 5,000")
	flag.Func("only", "measure only these `rows`, separated by commas", func(names string) error {
		o.only = append(o.only, strings.Split(names, ",")...)
		return nil
	})
	flag.StringVar(&o.profile, "cpuprofile", "", "write the CPU profile of Sluice's side to `file`, or with several rows to file.ROW")
	flag.Parse()
	log.SetFlags(0)
	switch {
	case flag.NArg() > 0:
		log.Fatalf("read the arguments: %q is no flag; rows are chosen with --only", flag.Arg(0))
	case o.wide && (o.postgres || o.quick || o.profile != ""):
		log.Fatal("read the arguments: --wide does not go with --postgres, --quick or --cpuprofile")
	case o.full && !o.wide:
		log.Fatal("read the arguments: --full needs --wide")
	case o.postgres && len(o.only) > 0:
		log.Fatal("read the arguments: --postgres has one row, and does not go with --only")
	}
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if o.wide {
		return runWide(ctx, o, dir)
	}
	f := referee{pace: paceOf(o), dir: dir, server: side.Embedded}
	if f.self, err = os.Executable(); err != nil {
		return err
	}
	if o.profile != "" {
		if o.profile, err = filepath.Abs(o.profile); err != nil {
			return err
		}
	}
	if o.postgres {
		o.only = []string{"overhead"}
		return runOnPostgres(ctx, o, f)
	}
	return runRows(ctx, o, f)
}

func runRows(ctx context.Context, o options, f referee) error {
	return measure(ctx, o, comparisonHeader, rows(), func(r row) string { return r.name }, func(r row) ([]comparison, error) {
		profile := o.profile
		if profile != "" && len(o.only) != 1 {
			profile += "." + r.name
		}
		c, err := f.compare(ctx, r, profile)
		return []comparison{c}, err
	})
}

func runWide(ctx context.Context, o options, dir string) (err error) {
	runner := wide.Runner{Binary: os.Getenv("SLUICE_TEST_BINARY"), Dir: dir, Smoke: o.smoke}
	if runner.Binary == "" {
		if runner.Binary, err = build(ctx, "../cmd/sluice", filepath.Join(dir, "sluice")); err != nil {
			return err
		}
	}
	return measure(ctx, o, wide.Header, wide.Scenarios(o.full), func(s wide.Scenario) string { return s.Name },
		func(s wide.Scenario) ([]*wide.Result, error) { return runner.Run(ctx, s) })
}

// measure runs the chosen rows and prints their results. A row that fails does not hold up the others.
func measure[Row any, Result fmt.Stringer](
	ctx context.Context, o options, header string, all []Row, name func(Row) string, run func(Row) ([]Result, error),
) error {
	var names []string
	for _, r := range all {
		names = append(names, name(r))
	}
	for _, wanted := range o.only {
		if !slices.Contains(names, wanted) {
			return fmt.Errorf("read --only: no row is named %q; there are %s", wanted, strings.Join(slices.Compact(names), ", "))
		}
	}
	results := []Result{}
	var failures []error
	for _, r := range all {
		if ctx.Err() != nil || len(o.only) > 0 && !slices.Contains(o.only, name(r)) {
			continue
		}
		began := time.Now()
		more, err := run(r)
		if err != nil {
			log.Printf("%s failed", name(r))
			failures = append(failures, fmt.Errorf("measure %s: %w", name(r), err))
			continue
		}
		log.Printf("%s took %.1f s", name(r), time.Since(began).Seconds())
		results = append(results, more...)
	}
	return errors.Join(append(failures, ctx.Err(), write(o, header, results))...)
}

func write[Result fmt.Stringer](o options, header string, results []Result) error {
	if o.json {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(results)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, header) // Flush does the writing
	for _, result := range results {
		_, _ = fmt.Fprintln(table, result)
	}
	return table.Flush()
}
