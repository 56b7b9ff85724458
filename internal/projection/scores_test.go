package projection

import (
	"bytes"
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestScoreKeysSortAsExactValuesDo(t *testing.T) {
	values := []string{"0", "1", "-1", "1/3", "0.3333333333333333", "-1/3", "255", "256", "1/255", "1/256", "1e308", "5e-324", "-1e308", "7/2", "3.5"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		values = append(values, fmt.Sprint(random.IntN(600)-300, "/", 1+random.IntN(25)))
	}
	for _, a := range values {
		for _, b := range values {
			first, _ := new(big.Rat).SetString(a)
			second, _ := new(big.Rat).SetString(b)
			if got := bytes.Compare(scoreKey(a), scoreKey(b)); got != second.Cmp(first) || bytes.Compare(scoreKey(a), scoreKey("")) <= 0 {
				t.Fatalf("the keys of %s and %s compare as %d", a, b, got)
			}
		}
	}
}
