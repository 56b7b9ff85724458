package protocol

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// UnknownModel is the code of the warning for a model that is not in KnownModels.
const UnknownModel = "unknown_model"

// The defaults of a configuration. Stored documents rely on them never changing.
const (
	defaultEffort    = "high"
	defaultMaxTokens = 16000
	// deepMaxTokens leaves room for the thinking of the two highest efforts.
	deepMaxTokens = 64000
)

// KnownModels are the models that the provider's SDK names. The SDK has no list to read at run
// time, so a test in package hosted compares this one with its source. No decision rests on it.
var KnownModels = []string{
	"claude-fable-5", "claude-fable-5-1", "claude-fable-5-2",
	"claude-haiku-4-5", "claude-haiku-4-5-20251001", "claude-haiku-5-5",
	"claude-mythos-5", "claude-mythos-5-1", "claude-mythos-5-2", "claude-mythos-preview",
	"claude-opus-4-5", "claude-opus-4-5-20251101", "claude-opus-4-6", "claude-opus-4-7", "claude-opus-4-8", "claude-opus-5", "claude-opus-5-5",
	"claude-sonnet-4-6", "claude-sonnet-5", "claude-sonnet-5-5",
}

// ModelsWithoutEffort are the known models that reject a call which has an effort.
var ModelsWithoutEffort = []string{"claude-haiku-4-5", "claude-haiku-4-5-20251001"}

// HostedModel is a configuration that the engine may run on a hosted node. Effort and MaxTokens
// are zero if the author left them out.
type HostedModel struct {
	Provider, Model, Effort string
	MaxTokens               int
}

// WithDefaults fills in what the author left out. With byEffort, the default of MaxTokens depends
// on the effort.
func (m HostedModel) WithDefaults(byEffort bool) HostedModel {
	if byEffort && (m.Effort == "xhigh" || m.Effort == "max") {
		m.MaxTokens = cmp.Or(m.MaxTokens, deepMaxTokens)
	}
	m.Effort, m.MaxTokens = cmp.Or(m.Effort, defaultEffort), cmp.Or(m.MaxTokens, defaultMaxTokens)
	return m
}

// sameModels reports whether two lists allow the same configurations. Writing out a default changes nothing.
func sameModels(a, b []HostedModel) bool {
	filled := func(models []HostedModel) (list []HostedModel) {
		for _, model := range models {
			list = append(list, model.WithDefaults(true))
		}
		return list
	}
	return sameSet(filled(a), filled(b))
}

// checkModels warns of configurations that the provider will probably decline.
func (v *validator) checkModels(n *Node) {
	for i, allowed := range n.Review.Allowed {
		path := n.at(fmt.Sprint("/reviewers/allowed/", i))
		switch {
		case !v.wellFormed(path):
		case !slices.Contains(KnownModels, allowed.Model):
			v.warn(UnknownModel, path+"/model", "this version of the engine does not know the model %s%s", jsondoc.Quote(allowed.Model),
				suggest(allowed.Model, KnownModels, "; check its name, unless it is newer than the engine"))
		case allowed.Effort != "" && slices.Contains(ModelsWithoutEffort, allowed.Model):
			v.warn("unsupported_effort", path+"/config/effort", "%s takes no effort, so the provider will decline this configuration; remove effort", allowed.Model)
		}
	}
}
