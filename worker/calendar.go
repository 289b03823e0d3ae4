package worker

import (
	"cmp"
	"math"
	"time"

	"github.com/robfig/cron/v3"
	"go.temporal.io/sdk/client"
)

const (
	// plannedYears is how far ahead a schedule knows of its zone's clock changes.
	plannedYears = 15
	// star is set in a cron field that was written as * or ?.
	star = 1 << 63
)

// specOf spells out a schedule's times, because Temporal reads some cron expressions differently:
// given a day of the month and a day of the week, cron wants either and Temporal both.
func specOf(times cron.Schedule, zone string, since int) (spec client.ScheduleSpec) {
	spec.TimeZoneName = cmp.Or(zone, "UTC")
	switch times := times.(type) {
	case cron.ConstantDelaySchedule:
		spec.Intervals = []client.ScheduleIntervalSpec{{Every: times.Delay}}
	case *cron.SpecSchedule:
		if zone == "" && times.Location != time.Local {
			spec.TimeZoneName = times.Location.String() // the expression began with CRON_TZ=
		}
		days := [][2]uint64{{times.Dom, times.Dow}}
		if (times.Dom|times.Dow)&star == 0 {
			days = [][2]uint64{{times.Dom, math.MaxUint64}, {math.MaxUint64, times.Dow}}
		}
		for _, day := range days {
			spec.Calendars = append(spec.Calendars, client.ScheduleCalendarSpec{
				Minute: ranges(times.Minute, 0, 59), Hour: ranges(times.Hour, 0, 23), Month: ranges(times.Month, 1, 12),
				DayOfMonth: ranges(day[0], 1, 31), DayOfWeek: ranges(day[1], 0, 6),
			})
		}
		if times.Hour&star == 0 {
			bridgeClockChanges(&spec, *times, since)
		}
	}
	return spec
}

// bridgeClockChanges moves a start that a clock change skips or repeats to the end of
// that hour. Left to Temporal, a nightly job would miss one night a year and run twice in another.
func bridgeClockChanges(spec *client.ScheduleSpec, times cron.SpecSchedule, since int) {
	zone, _ := time.LoadLocation(spec.TimeZoneName) // the catalog has checked it
	// Readings of the zone's clock are kept as times in UTC, where each exists once.
	times.Location = time.UTC
	for at := time.Date(since, 1, 1, 0, 0, 0, 0, zone); ; {
		_, before := at.Zone()
		if _, at = at.ZoneBounds(); at.IsZero() || at.Year() >= since+plannedYears {
			return
		}
		_, after := at.Zone()
		from, to := time.Unix(at.Unix()+int64(min(before, after)), 0).UTC(), time.Unix(at.Unix()+int64(max(before, after)), 0).UTC()
		// A schedule with further starts in that hour, or at its end, runs often enough as it is.
		if start := times.Next(from.Add(-time.Second)); !start.IsZero() && start.Before(to) && times.Next(start).After(to) {
			spec.Skip, spec.Calendars = append(spec.Skip, minuteOf(start)), append(spec.Calendars, minuteOf(to))
		}
	}
}

func minuteOf(clock time.Time) client.ScheduleCalendarSpec {
	only := func(value int) []client.ScheduleRange { return []client.ScheduleRange{{Start: value}} }
	return client.ScheduleCalendarSpec{
		Year: only(clock.Year()), Month: only(int(clock.Month())), DayOfMonth: only(clock.Day()), Hour: only(clock.Hour()), Minute: only(clock.Minute()),
	}
}

// ranges lists the runs of set bits from first to last.
func ranges(bits uint64, first, last int) (runs []client.ScheduleRange) {
	for value := first; value <= last; value++ {
		switch {
		case bits&(1<<value) == 0:
		case len(runs) > 0 && runs[len(runs)-1].End == value-1:
			runs[len(runs)-1].End = value
		default:
			runs = append(runs, client.ScheduleRange{Start: value, End: value})
		}
	}
	return runs
}
