package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/web/form"
)

// A graph's measures in pixels. The template places a box's texts to match.
const (
	boxWidth, boxHeight = 280, 54
	columnGap, rowGap   = 16, 34
	laneGap, margin     = 14, 2
)

// graph is a protocol drawn from the top down, each node below all that it depends on.
type graph struct {
	Left, Width, Height int
	Boxes               []*box
	Edges               []edge
}

type box struct {
	ID, Title, Detail string
	// State is a reducer's outcome, or else the node's status.
	State   string
	Decided bool
	X, Y    int

	row int
}

type edge struct {
	Path string
	// Condition marks the edge of a `when`, and Idle one to or from a skipped node.
	Condition, Idle bool
}

func nodeTitle(node *protocol.Node) string { return cmp.Or(node.Title, form.Humanize(node.ID)) }

func graphOf(document *protocol.Protocol, process *v1.Process) graph {
	var g graph
	var rows [][]*box
	boxes, widest := map[string]*box{}, 0
	for _, node := range document.Order {
		b := boxOf(node, process)
		for _, id := range node.Dependencies {
			b.row = max(b.row, boxes[id].row+1)
		}
		if b.row == len(rows) {
			rows = append(rows, nil)
		}
		boxes[node.ID], rows[b.row], g.Boxes = b, append(rows[b.row], b), append(g.Boxes, b)
		widest = max(widest, len(rows[b.row]))
	}
	for _, row := range rows {
		for i, b := range row {
			b.X, b.Y = margin+(widest-len(row)+2*i)*(boxWidth+columnGap)/2, margin+b.row*(boxHeight+rowGap)
		}
	}
	g.Width, g.Height = 2*margin+widest*(boxWidth+columnGap)-columnGap, 2*margin+len(rows)*(boxHeight+rowGap)-rowGap
	lanes := map[*box]int{}
	for _, node := range document.Order {
		for _, id := range node.Dependencies {
			from, to := boxes[id], boxes[node.ID]
			if _, has := lanes[from]; !has && to.row > from.row+1 {
				lanes[from] = g.addLane(len(lanes)%2 == 1)
			}
			g.Edges = append(g.Edges, edge{
				Path: route(from, to, lanes[from]), Condition: node.When != nil && node.When.Node == id, Idle: from.State == "skipped" || to.State == "skipped",
			})
		}
	}
	return g
}

// Wide reports whether the graph needs the page's whole width, and not a column of it.
func (g *graph) Wide() bool { return g.Width > 2*boxWidth }

// addLane widens the graph on one side, and returns the new lane's x.
func (g *graph) addLane(onLeft bool) int {
	if g.Width += laneGap; onLeft {
		g.Left -= laneGap
		return g.Left + margin
	}
	return g.Left + g.Width - margin
}

// route joins two boxes. An edge that passes over a row goes down a lane beside the graph, clear of every box.
func route(from, to *box, lane int) string {
	const offCentre, bend = 100, 8
	x1, y1, x2, y2 := from.X+boxWidth/2, from.Y+boxHeight, to.X+boxWidth/2, to.Y-1
	if to.row == from.row+1 {
		return fmt.Sprintf("M%d %dC%d %d %d %d %d %dV%d", x1, y1, x1, y1+rowGap/2, x2, y1+bend, x2, y2-bend, y2)
	}
	side := cmp.Compare(lane, x1)
	out := side * bend
	return fmt.Sprintf("M%d %dv2q0 8 %d 8H%dq%d 0 %d 8V%dq0 8 %d 8H%dq%d 0 %d 8V%d",
		x1+side*offCentre, y1, out, lane-out, out, out, y2-3*bend, -out, x2+side*offCentre+out, -out, -out, y2)
}

func boxOf(node *protocol.Node, process *v1.Process) *box {
	b := &box{ID: node.ID, Title: nodeTitle(node), Decided: node.ID == process.DecidingNodeId}
	var state *v1.Node
	if i := slices.IndexFunc(process.Nodes, func(n *v1.Node) bool { return n.Id == node.ID }); i >= 0 {
		state = process.Nodes[i]
	}
	if b.State = events.Word(state.GetStatus()); state.GetOutcome() != ev.Outcome_OUTCOME_UNSPECIFIED {
		b.State = events.Word(state.GetOutcome())
	}
	var details []string
	if node.Title != "" {
		details = append(details, node.ID) // the explanation of the outcome names nodes by id
	}
	switch {
	case node.Review != nil:
		answered := 0
		for _, assignment := range process.Assignments {
			if assignment.NodeId == node.ID && assignment.Status == aggregate.Answered {
				answered++
			}
		}
		details = append(details, fmt.Sprintf("%d of %d answered", answered, node.Review.Count))
	case state.GetChosenNodeId() != "":
		details = append(details, "takes "+state.ChosenNodeId)
	case state.GetAggregate() != "":
		details = append(details, node.Reduce.Field+" comes to "+exactly(state.Aggregate))
	default:
		details = append(details, strings.TrimSuffix(strings.ReplaceAll(node.Reduce.Op, "_", " ")+" on "+node.Reduce.Field, " on "))
	}
	if b.Decided {
		details = append(details, "decided it")
	} else if node.When != nil {
		details = append(details, "if "+string(node.When.Outcome))
	}
	b.Detail = strings.Join(details, " · ")
	return b
}
