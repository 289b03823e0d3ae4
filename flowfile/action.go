package flowfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluiceflow/sluice/activities/httpcall"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile/internal/expression"
)

// action builds a command or a request. A response goes into the data under key, unless that is empty.
func (l *loader) action(s scope, spec *actionSpec, key string) flow.Action {
	switch {
	case spec.Run != nil && spec.HTTP != nil:
		spec.oneOf("this", "run", "http")
	case spec.Run != nil:
		return l.runtime.run(l.command(spec.Run, s.env))
	case spec.HTTP != nil:
		return l.runtime.call(l.request(spec.HTTP), key)
	default:
		spec.oneOf("this", "run", "http")
	}
	return l.runtime.run(commandPlan{})
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	lastWord     = regexp.MustCompile(`([A-Za-z_][A-Za-z0-9_]*)[^A-Za-z_]*$`)
	urlWithUser  = regexp.MustCompile(`^[^/?#]*//[^/?#]*@`)
)

func (l *loader) variables(at place) templates {
	for key := range at.entries {
		name := key.node.Value
		if !variableName.MatchString(name) {
			key.fault("use letters, digits and _", "%q cannot name an environment variable", name)
		}
		if slices.Contains([]string{"RUN", "STAGE", "ATTEMPT", "KEY", "FILE", "CONTEXT", "OUTPUT", "SWEEP"}, strings.TrimPrefix(name, "SLUICE_")) && strings.HasPrefix(name, "SLUICE_") {
			key.fault("choose another name", "Sluice sets %s itself", name)
		}
	}
	return l.templates(at, withSecrets)
}

// firstExpression returns the first expression in source and a name for its value, for a hint.
func firstExpression(source string) (inside, name string) {
	inside, name = "...", "value"
	if match := embedded.FindStringSubmatch(source); match != nil {
		inside = match[1]
	}
	if match := lastWord.FindStringSubmatch(inside); match != nil {
		name = match[1]
	}
	return inside, name
}

func (l *loader) command(spec *commandSpec, env *variables) commandPlan {
	plan := commandPlan{script: spec.script, env: env}
	if strings.Contains(spec.script, expression.Open) {
		inside, name := firstExpression(spec.script)
		if name = strings.ToUpper(name); slices.Contains([]string{"PATH", "HOME", "USER", "LANG", "ENV", "SHELL"}, name) {
			name = "THE_" + name
		}
		hint := fmt.Sprintf(`add env: {%s: %q} and write "$%[1]s" in the script, or give the command as a list of arguments`, name, "${{ "+inside+" }}")
		spec.faultIn(expression.Open, 0, hint, "a shell script cannot hold ${{ }}, since the shell would run the value")
	}
	if len(spec.argv) == 0 {
		if strings.TrimSpace(spec.script) == "" {
			spec.fault("", "the command is empty")
		}
		return plan
	}
	for _, item := range spec.items() {
		plan.args = append(plan.args, l.template(item, withSecrets))
	}
	return plan
}

func (l *loader) request(spec *httpSpec) requestPlan {
	plan := requestPlan{method: http.MethodGet}
	if spec.oneOf("http", "url") != "" {
		plan.url = l.template(spec.value("url"), withSecrets)
		outline := ""
		for _, part := range plan.url {
			outline += cmp.Or(part.Literal, "1")
		}
		plan.escape = httpcall.Escaper(urlWithUser.MatchString(outline))
		if len(plan.url) == 0 || plan.url[0].Expression == nil {
			spec.value("url").check(httpcall.CheckURL(outline))
		}
	}
	if spec.has("headers") {
		for key := range spec.value("headers").entries {
			if !httpguts.ValidHeaderFieldName(key.node.Value) {
				key.fault("", "%q cannot name a header", key.node.Value)
			}
		}
		plan.headers = l.templates(spec.value("headers"), withSecrets)
	}
	if spec.has("json") || spec.has("body") {
		plan.method = http.MethodPost
		plan.contentType, plan.body = l.requestBody(spec)
	}
	if spec.Method != "" {
		plan.method = strings.ToUpper(spec.Method)
		if methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}; !slices.Contains(methods, plan.method) {
			spec.value("method").fault(suggest(plan.method, methods), "unknown method %q", spec.Method)
		}
	}
	return plan
}

func (l *loader) requestBody(spec *httpSpec) (contentType string, body func(*flow.Context) ([]byte, error)) {
	if spec.oneOf("http", "json", "body") == "json" {
		content := l.value(spec.value("json"), withSecrets)
		return "application/json", func(ctx *flow.Context) ([]byte, error) {
			value, err := content.get(ctx)
			if err != nil {
				return nil, err
			}
			return json.Marshal(value)
		}
	}
	content := l.template(spec.value("body"), withSecrets)
	escape := httpcall.BodyEscaper(declaredType(spec))
	return "text/plain; charset=utf-8", func(ctx *flow.Context) ([]byte, error) {
		if content.Sole() != nil {
			whole, err := content.Text(ctx)
			return []byte(whole), err
		}
		filled, err := content.Fill(ctx, escape)
		return []byte(filled), err
	}
}

func declaredType(spec *httpSpec) string {
	for name, value := range spec.Headers {
		if strings.EqualFold(name, "Content-Type") {
			return string(value)
		}
	}
	return ""
}
