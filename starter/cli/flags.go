package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/flowfile"
)

// durationFlag takes the durations of the project file.
type durationFlag time.Duration

func (d *durationFlag) Type() string   { return "DURATION" }
func (d *durationFlag) String() string { return time.Duration(*d).String() }

func (d *durationFlag) Set(value string) error {
	parsed, err := flowfile.ParseDuration(value)
	*d = durationFlag(parsed)
	return err
}

// timeFlag takes a time, or a duration that counts back from now.
type timeFlag struct {
	at    time.Time
	given string
}

func (t *timeFlag) Type() string   { return "TIME" }
func (t *timeFlag) String() string { return t.given }

func (t *timeFlag) Set(value string) (err error) {
	t.given = value
	var ago durationFlag
	if ago.Set(value) == nil {
		t.at = time.Now().Add(-time.Duration(ago))
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t.at, err = time.ParseInLocation(layout, strings.Replace(value, " ", "T", 1), time.Local); err == nil {
			return nil
		}
	}
	return errors.New("write a duration such as 90m or 7d, or a time such as 2027-03-01 or 2027-03-01T14:30:00Z")
}

// choiceFlag takes one of a few words, in any letter case.
type choiceFlag[T ~string] struct {
	chosen  *T
	choices []T
}

// addChoice adds a flag that sets chosen, with its help and its completion.
func addChoice[T ~string](command *cobra.Command, name string, chosen *T, help string, choices ...T) {
	flag := &choiceFlag[T]{chosen: chosen, choices: choices}
	command.Flags().Var(flag, name, help+": "+strings.Join(flag.words(), ", "))
	completeFlag(command, name, cobra.FixedCompletions(flag.words(), cobra.ShellCompDirectiveNoFileComp))
}

func (c *choiceFlag[T]) Type() string   { return "WORD" }
func (c *choiceFlag[T]) String() string { return string(*c.chosen) }

func (c *choiceFlag[T]) Set(value string) error {
	for _, choice := range c.choices {
		if strings.EqualFold(value, string(choice)) {
			*c.chosen = choice
			return nil
		}
	}
	return fmt.Errorf("use one of: %s", strings.Join(c.words(), ", "))
}

func (c *choiceFlag[T]) words() []string {
	words := make([]string, len(c.choices))
	for i, choice := range c.choices {
		words[i] = string(choice)
	}
	return words
}
