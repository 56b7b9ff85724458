package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/report/table"
)

// link creates a sign-in link and returns its URL. Without --new-links, it returns "" for a user
// who had a token before this import. The link of an interrupted run may never have been printed,
// so it is revoked if it is unused, and replaced.
func (c *importPeopleCmd) link(ctx context.Context, api *remote.Client, journal *bulk.Journal, userID string) (string, error) {
	had, err := api.Directory.ListTokens(ctx, &assizev1.ListTokensRequest{UserId: userID})
	if err != nil {
		return "", err
	}
	index, begun := journal.BegunLink(userID)
	if !begun && !c.NewLinks && len(had.Tokens) > 0 {
		return "", nil
	}
	if begun && index < len(had.Tokens) {
		if earlier := had.Tokens[index]; earlier.Browser && earlier.Label != identity.SessionLabel {
			if _, err := api.Directory.RevokeToken(ctx, &assizev1.RevokeTokenRequest{TokenId: earlier.Id}); err != nil {
				return "", err
			}
		}
	}
	if err := journal.BeginLink(userID, len(had.Tokens)); err != nil {
		return "", err
	}
	made, err := api.Directory.CreateSignInLink(ctx, &assizev1.CreateSignInLinkRequest{UserId: userID})
	return made.GetUrl(), err
}

// sheetPath returns the absolute path that --output names, or "" for standard output. It refuses a
// file that exists, unless an interrupted run of this import saved it.
func (c *importPeopleCmd) sheetPath(journal *bulk.Journal) (string, error) {
	if c.Output == "" || c.Output == "-" {
		return "", nil
	}
	path, err := filepath.Abs(string(c.Output))
	if err != nil {
		return "", err
	}
	if _, err := os.Lstat(path); err == nil && path != journal.BegunSheet() {
		return "", fmt.Errorf("%s exists, and may hold links that cannot be shown again; name another file with --output", c.Output)
	}
	_, err = os.Stat(filepath.Dir(path))
	return path, err
}

// deliverLinks saves the sheet at path, or prints it if path is empty. It leaves out each person whose link is "".
func (a *app) deliverLinks(path string, journal *bulk.Journal, people []*bulk.Person, links []string) error {
	var text bytes.Buffer
	sheet, err := table.NewWriter(&text, textIf(a.flags.JSON || strings.EqualFold(filepath.Ext(path), ".jsonl"), "jsonl"))
	if err != nil {
		return err
	}
	err = sheet.Begin([]string{"name", "email", "id", "link"})
	screen := console.NewTable("NAME", "EMAIL", "LINK")
	for i, link := range links {
		if user := people[i].User; link != "" {
			screen.Add(title(user.DisplayName), user.Email, link)
			err = cmp.Or(err, sheet.Row(table.Texts(user.DisplayName, user.Email, user.Id, link)))
		}
	}
	switch err = cmp.Or(err, sheet.Flush()); {
	case err != nil:
		return err
	case path != "":
		if err := journal.BeginSheet(path); err != nil {
			return err
		}
		return saveWhole(path, text.Bytes())
	case a.out.IsTerminal() && !a.flags.JSON:
		a.list(screen, "Everyone has had a link.")
	default:
		a.out.Raw(text.String())
	}
	return a.out.Err()
}

// saveWhole writes a private file under another name and then renames it, so that path never holds a part of it.
func saveWhole(path string, content []byte) error {
	partial := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".partial")
	if err := os.Remove(partial); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := saveNew(partial, func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	})
	if err != nil {
		return err
	}
	return os.Rename(partial, path)
}
