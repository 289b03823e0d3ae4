package flow

import (
	"encoding/json"
	"errors"
	"io/fs"
	"reflect"
	"strings"
	"unicode"

	"github.com/sluiceflow/sluice/internal/text"
)

// The types of the failures that the engine itself reports.
const (
	FailureTimeout     = "Timeout"
	FailureCancelled   = "Cancelled"
	FailureInterrupted = "Interrupted"
	FailureTerminated  = "Terminated"
	FailureLimit       = "LimitExceeded"
	FailurePanic       = "Panic"
	FailureFileChanged = "FileChanged"
	FailureError       = "Error"
)

// Failure is a stage's error in a form that crosses processes.
//
// [errors.Is] matches a target that has the type and the text of the original
// error or of one that it wrapped. [errors.As] rebuilds such an error from its
// exported fields.
type Failure struct {
	// Stage is the path of the stage that failed.
	Stage   string `json:"stage,omitempty"`
	Type    string `json:"type"`
	Message string `json:"message"`
	Chain   []Link `json:"chain,omitempty"`
}

// Link is one error in the tree of errors that a stage returned.
type Link struct {
	GoType  string          `json:"go_type"`
	Message string          `json:"message"`
	Fields  json.RawMessage `json:"fields,omitempty"`
}

const (
	maxLinks    = 8
	maxLinkSize = 512
)

// NewFailure describes err. Its type is the name of the first exported error type in err's tree.
func NewFailure(err error) *Failure {
	failure := &Failure{Message: text.Cut(err.Error(), MaxErrorMessage)}
	for queue := []error{err}; len(queue) > 0 && len(failure.Chain) < maxLinks; queue = queue[1:] {
		queue = append(queue, wrapped(queue[0])...)
		failure.add(queue[0])
	}
	// The system's errors match these by a method, which does not cross processes.
	for _, kind := range []error{fs.ErrNotExist, fs.ErrExist, fs.ErrPermission} {
		if errors.Is(err, kind) {
			failure.Chain = append(failure.Chain, linkTo(kind))
		}
	}
	if failure.Type == "" {
		failure.Type = FailureError
	}
	return failure
}

func (f *Failure) add(err error) {
	name := typeName(err)
	if other, ok := err.(*Failure); ok {
		name = other.Type
		f.Chain = append(f.Chain, other.Chain...)
	} else {
		f.Chain = append(f.Chain, linkTo(err))
	}
	if f.Type == "" && name != "" && unicode.IsUpper([]rune(name)[0]) {
		f.Type = name
	}
}

func linkTo(err error) Link {
	link := Link{GoType: reflect.TypeOf(err).String(), Message: text.Cut(err.Error(), maxLinkSize)}
	empty := isEmpty(reflect.TypeOf(err))
	if fields, err := json.Marshal(err); err == nil && len(fields) <= maxLinkSize && (empty || string(fields) != "{}") {
		link.Fields = fields
	}
	return link
}

func isEmpty(t reflect.Type) bool {
	return t.Size() == 0 || t.Kind() == reflect.Pointer && t.Elem().Size() == 0
}

func typeName(err error) string {
	name := reflect.TypeOf(err).String()
	name, _, _ = strings.Cut(name, "[")
	return name[strings.LastIndex(name, ".")+1:]
}

func wrapped(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	if inner := errors.Unwrap(err); inner != nil {
		return []error{inner}
	}
	return nil
}

func (f *Failure) Error() string { return f.Message }

// Is reports whether the stage's error was, or wrapped, an error like target.
func (f *Failure) Is(target error) bool {
	want := linkTo(target)
	for _, link := range f.Chain {
		if link.GoType == want.GoType && link.Message == want.Message {
			return true
		}
	}
	return false
}

// As rebuilds the first error of target's type that the stage's error was or wrapped.
func (f *Failure) As(target any) bool {
	goType := reflect.TypeOf(target).Elem().String()
	for i, link := range f.Chain {
		if link.GoType == goType && link.Fields != nil {
			err := json.Unmarshal(link.Fields, target)
			if field, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && field.Type == errorType && i+1 < len(f.Chain) {
				return setCause(reflect.ValueOf(target).Elem(), &Failure{Type: FailureError, Message: f.Chain[i+1].Message, Chain: f.Chain[i+1:]})
			}
			return err == nil
		}
	}
	return false
}

var errorType = reflect.TypeFor[error]()

// setCause fills in the fields of a rebuilt error that hold another error, which JSON cannot.
func setCause(rebuilt reflect.Value, cause error) (set bool) {
	if rebuilt = reflect.Indirect(rebuilt); rebuilt.Kind() != reflect.Struct {
		return false
	}
	for _, field := range rebuilt.Fields() {
		if field.Type() == errorType && field.CanSet() {
			field.Set(reflect.ValueOf(cause))
			set = true
		}
	}
	return set
}

// Summary names the stage, if there is one, and the cause.
func (f *Failure) Summary() string {
	if f.Stage == "" {
		return f.Message
	}
	return "stage " + f.Stage + ": " + f.Message
}

// AfterWork marks an error that came when the stage's work was done, such as a
// result that cannot be read. The stage fails, and its cancel runs all the same.
// An undo that returns such an error counts as done. AfterWork(nil) is nil.
func AfterWork(err error) error {
	if err == nil {
		return nil
	}
	return afterWork{err}
}

// IsAfterWork reports whether err is or wraps an error from [AfterWork].
func IsAfterWork(err error) bool { return errors.As(err, new(afterWork)) }

type afterWork struct{ error }

func (e afterWork) Unwrap() error { return e.error }
