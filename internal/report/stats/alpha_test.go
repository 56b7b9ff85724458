package stats

import (
	"fmt"
	"testing"
	"time"
)

// observers is the 4 by 12 example of Krippendorff (2011), "Computing
// Krippendorff's Alpha-Reliability". A dot is a missing value.
var observers = []string{
	"123321412...",
	"1233224125.3",
	".3332342251.",
	"12332441251.",
}

func TestAlphaMatchesThePublishedExample(t *testing.T) {
	// Neither a large offset nor a scale whose squares overflow a double changes alpha.
	for _, spelling := range []string{"%c", "100000000000000%c", "-%ce+300", "0.000%c"} {
		for metric, want := range map[string]string{nominal: "0.743", interval: "0.849"} {
			a := alpha{metric: metric}
			for unit := range observers[0] {
				var values []string
				for _, row := range observers {
					if row[unit] != '.' {
						values = append(values, fmt.Sprintf(spelling, row[unit]))
					}
				}
				a.add(values)
			}
			if got := fmt.Sprintf("%.3f", *a.value()); got != want || a.units != 11 || a.values != 40 {
				t.Errorf("%s as %s: %s over %d units and %d values, want %s over 11 and 40", metric, spelling, got, a.units, a.values, want)
			}
		}
	}
}

func TestAlphaHasNoValueWithoutPairsThatVary(t *testing.T) {
	for _, metric := range []string{nominal, interval} {
		a := alpha{metric: metric}
		for _, unit := range [][]string{nil, {"1"}, {"2", "2"}} {
			if a.add(unit); a.value() != nil {
				t.Errorf("%s is %v after %v", metric, *a.value(), unit)
			}
		}
	}
}

func TestPercentilesInterpolate(t *testing.T) {
	times := durations{4 * time.Hour, time.Hour, 2 * time.Hour, 3 * time.Hour}
	for percent, want := range map[int]time.Duration{50: 150 * time.Minute, 90: 222 * time.Minute} {
		if got := times.percentile(percent).AsDuration(); got != want {
			t.Errorf("percentile %d is %v, want %v", percent, got, want)
		}
	}
}
