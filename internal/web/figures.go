package web

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/assize/assize/gen/assize/v1"
)

// noValue stands for a figure that is undefined, which is not zero.
const noValue = "–"

// unrounded formats a value to a number of decimal places. It adds places, up to six, while rounding
// would turn the value into one of the landmarks, so that 99.96 is not shown as 100.
func unrounded(value float64, places int, landmarks ...float64) string {
	for _, landmark := range landmarks {
		for value != landmark && places < 6 && math.Abs(value-landmark) <= 0.5*math.Pow10(-places) {
			places++
		}
	}
	return strconv.FormatFloat(value, 'f', places, 64)
}

func percent(fraction float64) string {
	return strings.TrimSuffix(unrounded(100*fraction, 1, 0, 100), ".0") + "%"
}

func shareOf(fraction *float64) string {
	if fraction == nil {
		return noValue
	}
	return percent(*fraction)
}

func rate(r *v1.Rate) string {
	if r.GetTotal() == 0 {
		return noValue
	}
	return percent(r.GetValue())
}

func twoPlaces(value *float64) string {
	if value == nil {
		return noValue
	}
	return unrounded(*value, 2, 1)
}

// exactly formats a threshold's value without loss. A decimal is shown in full. A fraction is shown
// after its first digits, which are cut and never rounded, as in "0.666… (2/3)".
func exactly(aggregate string) string {
	const scale = 1000
	value, ok := new(big.Rat).SetString(aggregate)
	if !ok || !strings.Contains(aggregate, "/") {
		return aggregate
	}
	scaled := new(big.Int).Mul(new(big.Int).Abs(value.Num()), big.NewInt(scale))
	digits := new(big.Rat).SetFrac(scaled.Quo(scaled, value.Denom()), big.NewInt(scale)).FloatString(3)
	if value.Sign() < 0 {
		digits = "-" + digits
	}
	return digits + "… (" + aggregate + ")"
}

func count[N int | uint32 | uint64](n N) string { return humanize.Comma(int64(n)) }

// countOf is count with its noun.
func countOf[N int | uint32](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return count(n) + " " + many
}

func took(d *durationpb.Duration) string {
	switch {
	case d == nil:
		return noValue
	case d.AsDuration() < time.Minute:
		return fmt.Sprintf("%d s", d.Seconds)
	}
	return duration(d.AsDuration())
}

func left(now time.Time, until *timestamppb.Timestamp) string {
	return duration(until.AsTime().Sub(now))
}

// duration puts a length of time in words. It rounds down, so that nobody counts on time that they do not have.
func duration(d time.Duration) string {
	hours, minutes := int(d.Hours()), int(d.Minutes())%60
	switch {
	case hours >= 48:
		return fmt.Sprintf("%d days", hours/24)
	case hours > 0 && minutes > 0:
		return fmt.Sprintf("%d h %d min", hours, minutes)
	case hours > 0:
		return fmt.Sprintf("%d h", hours)
	case minutes > 0:
		return fmt.Sprintf("%d min", minutes)
	}
	return "under 1 min"
}
