package stats

import (
	"cmp"
	"maps"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
)

// maxConfusionCells is the size of the largest table that is shown.
const maxConfusionCells = 400

// A Confusion counts subjects by the values that two sides gave them, as canonical JSON.
type Confusion map[[2]string]uint32

// AddWords counts subjects that the sides gave two texts.
func (c Confusion) AddWords(first, second string, count uint32) {
	c[[2]string{quote(first), quote(second)}] += count
}

// Compare returns how far the two named sides agree.
func (c Confusion) Compare(first, second string) *v1.Comparison {
	var all, agreed, byChance int64
	firsts, seconds := map[string]int64{}, map[string]int64{}
	for values, count := range c {
		all += int64(count)
		firsts[values[0]] += int64(count)
		if seconds[values[1]] += int64(count); values[0] == values[1] {
			agreed += int64(count)
		}
	}
	for value, count := range firsts {
		byChance += count * seconds[value]
	}
	shown := &v1.Comparison{Names: []string{first, second}, Answers: new(uint32(all)), Agreed: new(uint32(agreed)), Confusion: c.cells()}
	if byChance < all*all {
		shown.Kappa = new(float64(agreed*all-byChance) / float64(all*all-byChance))
	}
	return shown
}

func (c Confusion) cells() (cells []*v1.ConfusionCell) {
	if len(c) > maxConfusionCells {
		return nil
	}
	for _, values := range slices.SortedFunc(maps.Keys(c), func(a, b [2]string) int { return cmp.Or(compareValues(a[0], b[0]), compareValues(a[1], b[1])) }) {
		cells = append(cells, &v1.ConfusionCell{First: plain(values[0]), Second: plain(values[1]), Count: c[values]})
	}
	return cells
}

// A Grid is a confusion table laid out, with a row for each value of the first side.
type Grid struct {
	Rows, Columns []string
	Counts        [][]uint32
}

// GridOf lays out the cells of a comparison.
func GridOf(cells []*v1.ConfusionCell) (grid Grid) {
	for _, cell := range cells {
		grid.Rows, grid.Columns = append(grid.Rows, cell.GetFirst()), append(grid.Columns, cell.GetSecond())
	}
	slices.SortFunc(grid.Rows, compareValues)
	slices.SortFunc(grid.Columns, compareValues)
	grid.Rows, grid.Columns = slices.Compact(grid.Rows), slices.Compact(grid.Columns)
	for range grid.Rows {
		grid.Counts = append(grid.Counts, make([]uint32, len(grid.Columns)))
	}
	for _, cell := range cells {
		grid.Counts[slices.Index(grid.Rows, cell.GetFirst())][slices.Index(grid.Columns, cell.GetSecond())] += cell.GetCount()
	}
	return grid
}
