package flowfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/sluiceflow/sluice/activities/command"
	"github.com/sluiceflow/sluice/activities/httpcall"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile/internal/expression"
	"github.com/sluiceflow/sluice/flowfile/internal/secret"
)

// runtime is what a project's stages share on the worker.
type runtime struct {
	dir string
	// secrets names all of the project's secrets. Each is masked in every stage.
	secrets []string
}

// variables is one env mapping, inside those of the enclosing nodes.
type variables struct {
	own   templates
	outer *variables
}

// entries evaluates only the variables that no inner mapping replaces.
func (v *variables) entries(ctx *flow.Context) (entries []string, err error) {
	visible := templates{}
	for ; v != nil; v = v.outer {
		for name, template := range v.own {
			if _, replaced := visible[name]; !replaced {
				visible[name] = template
			}
		}
	}
	filled, err := visible.fill(ctx)
	for name, value := range filled {
		entries = append(entries, name+"="+value)
	}
	return entries, err
}

type commandPlan struct {
	script string
	args   []expression.Template
	env    *variables
}

func (r *runtime) execute(ctx *flow.Context, plan commandPlan, mask secret.Masker) (output flow.Data, err error) {
	call := command.Command{Script: plan.script, Args: make([]string, len(plan.args)), Dir: r.dir, Filter: mask.Writer}
	for i, arg := range plan.args {
		if call.Args[i], err = arg.Text(ctx); err != nil {
			return nil, mask.Error(err)
		}
	}
	if call.Env, err = plan.env.entries(ctx); err != nil {
		return nil, mask.Error(err)
	}
	output, err = call.Run(ctx)
	return output, mask.Error(err)
}

func (r *runtime) run(plan commandPlan) flow.Action {
	return func(ctx *flow.Context) error {
		mask := secret.NewMasker(r.secrets)
		output, failure := r.execute(ctx, plan, mask)
		for _, key := range slices.Sorted(maps.Keys(output)) {
			failure = cmp.Or(failure, flow.AfterWork(store(ctx, mask, key, output[key])))
		}
		return failure
	}
}

func (r *runtime) check(plan commandPlan) func(*flow.Context) (bool, error) {
	return func(ctx *flow.Context) (bool, error) {
		const notExecutable, notFound = 126, 127
		_, err := r.execute(ctx, plan, secret.NewMasker(r.secrets))
		// A check that could not be run has not said no.
		if exit, ok := errors.AsType[*command.ExitError](err); ok && exit.Code != notExecutable && exit.Code != notFound {
			return false, nil
		}
		return err == nil, err
	}
}

// store writes one value to the data, without secrets. Null removes the key.
func store(ctx *flow.Context, mask secret.Masker, key string, value json.RawMessage) error {
	key, masked := mask.Text(key), mask.JSON(value)
	if string(value) == "null" && !flow.IsReserved(key) {
		ctx.Remove(key)
		return nil
	}
	if !bytes.Equal(masked, value) {
		_, _ = fmt.Fprintf(ctx.Log, "sluice: a secret in the value of %q was replaced by %s\n", key, secret.Mask)
	}
	return ctx.Set(key, masked)
}

type requestPlan struct {
	method      string
	url         expression.Template
	escape      func(before, value string) (string, error)
	headers     templates
	contentType string
	// body is nil for a request without one.
	body func(*flow.Context) ([]byte, error)
}

func (p requestPlan) fill(ctx *flow.Context) (request httpcall.Request, err error) {
	request = httpcall.Request{Method: p.method, Header: http.Header{}}
	if request.URL, err = p.url.Fill(ctx, p.escape); err != nil {
		return request, err
	}
	if p.body != nil {
		request.Header.Set("Content-Type", p.contentType)
		if request.Body, err = p.body(ctx); err != nil {
			return request, err
		}
	}
	headers, err := p.headers.fill(ctx)
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	return request, err
}

func (r *runtime) call(plan requestPlan, key string) flow.Action {
	return func(ctx *flow.Context) error {
		mask := secret.NewMasker(r.secrets)
		request, err := plan.fill(ctx)
		if err != nil {
			return mask.Error(err)
		}
		request.Filter = mask.Text
		log, masked := mask.Writer(ctx.Log), *ctx
		masked.Log = log
		response, failure := request.Do(&masked)
		_ = log.Close() // a log that is full does not fail the stage
		if response != nil && key != "" {
			encoded, err := json.Marshal(response)
			if err == nil {
				err = store(ctx, mask, key, encoded)
			}
			failure = cmp.Or(failure, flow.AfterWork(err))
		}
		return mask.Error(failure)
	}
}
