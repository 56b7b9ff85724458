package cli

import (
	"cmp"
	"context"
	"path/filepath"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
)

type skillCmd struct {
	Delegate actAsFlag `embed:""`

	Publish skillPublishCmd `cmd:"" help:"Publish a SKILL.md, and print the id of this version."`
	Get     skillGetCmd     `cmd:"" help:"Show a skill version."`
	List    skillListCmd    `cmd:"" help:"List skill versions."`
	Yank    skillYankCmd    `cmd:"" help:"Take a skill version out of the listings, for good. Its id still works."`
}

type skillPublishCmd struct {
	File nonEmpty `arg:"" help:"The skill in Markdown, or - for standard input."`
	Name string   `placeholder:"NAME" help:"Its short name. Default: from the file's name, or for a SKILL.md its folder's."`
	ID   string   `placeholder:"ID" help:"Your own id for this version: skv_ and 10 to 32 of a-z and 0-9."`
}

func (c *skillPublishCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	fallback := slugOf(string(c.File))
	if path, err := filepath.Abs(string(c.File)); err == nil && fallback == "skill" {
		fallback = slugOf(filepath.Dir(path) + ".md")
	}
	name := cmp.Or(c.Name, fallback)
	if name == "" {
		return usageErrorf("cannot make a name from %q: pass --name", c.File)
	}
	text, err := a.textOrFile("", string(c.File))
	if err != nil {
		return err
	}
	res, err := api.Protocols.PublishSkill(ctx, &assizev1.PublishSkillRequest{Id: c.ID, Name: name, SkillMd: text + "\n"})
	return a.show(res, err, func() {
		a.created(res.GetSkill().GetId(), "Published %s. Name this id as a skill_version_id in a review node's skills.", name)
	})
}

type skillGetCmd struct {
	Skill  nonEmpty `arg:"" help:"A skill version's id."`
	Source bool     `help:"Print only its SKILL.md."`
}

func (c *skillGetCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Protocols.GetSkill(ctx, &assizev1.GetSkillRequest{SkillVersionId: string(c.Skill)})
	return a.show(res, err, func() {
		if c.Source {
			a.out.Raw(res.GetSkillMd())
			return
		}
		s := res.GetSkill()
		printCatalogEntry(a.out, s, "Skill", s.GetId(), "Name", s.GetName(), "SHA-256", s.GetSha256())
		a.out.Section("SKILL.md", res.GetSkillMd())
	})
}

type skillListCmd struct {
	IncludeYanked bool   `help:"List yanked versions too."`
	Page          paging `embed:""`
}

func (c *skillListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := fetchPages(c.Page, (*assizev1.ListSkillsResponse).GetSkills, func(size uint32, token string) (*assizev1.ListSkillsResponse, error) {
		return api.Protocols.ListSkills(ctx, &assizev1.ListSkillsRequest{IncludeYanked: c.IncludeYanked, PageSize: size, PageToken: token})
	})
	return a.showPages(res, err, func() {
		table := console.NewTable("ID", "NAME", "PUBLISHED", "PUBLISHER")
		for _, s := range res.GetSkills() {
			table.Add(s.GetId(), s.GetName()+yankedSuffix(s), formatTime(s.GetCreatedAt()), s.GetPublisherUserId())
		}
		a.list(table, "No skills are listed.")
	})
}

type skillYankCmd struct {
	Skill nonEmpty `arg:"" help:"A skill version's id."`
}

func (c *skillYankCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Protocols.YankSkill(ctx, &assizev1.YankSkillRequest{SkillVersionId: string(c.Skill)})
	return a.show(res, err, func() { a.out.Linef("Yanked %s (%s).", res.GetSkill().GetName(), c.Skill) })
}
