// Package cli is the command line of the engine and the projector: flags, wiring
// and printing. No rule lives here.
//
// A command is a struct of flags with a Run method, and one line in commands. Run
// may take any of a context.Context, an *app and a *remote.Client as parameters.
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Globals globals `embed:"" group:"global"`

	Demo  demoCmd  `cmd:"" group:"run" help:"Serve an engine with one decision to audit and one seat to review."`
	Serve serveCmd `cmd:"" group:"run" help:"Serve the API, the pages and MCP."`

	RecoverAdmin recoverAdminCmd `cmd:"" group:"run" help:"Issue a new token to an admin who has lost theirs."`

	Backup  backupCmd  `cmd:"" group:"run" help:"Save all of a serving engine's data in one file."`
	Restore restoreCmd `cmd:"" group:"run" help:"Restore a backup into an empty data directory or NATS cluster."`

	NewOrigin newOriginCmd `cmd:"" group:"run" help:"Go on as a new public log, after a restore that lost commits."`

	New      newCmd      `cmd:"" group:"offline" help:"Write a protocol from a template."`
	Schema   schemaCmd   `cmd:"" group:"offline" help:"Print the JSON Schema of a protocol, for editors."`
	Validate validateCmd `cmd:"" group:"offline" help:"Check protocol files."`
	Explain  explainCmd  `cmd:"" group:"offline" help:"Say what a protocol can do: its rules, paths, costs and pools."`
	Test     testCmd     `cmd:"" group:"offline" help:"Run scenario files."`

	Protocol protocolCmd `cmd:"" group:"work" help:"Publish, read and yank protocols."`
	Skill    skillCmd    `cmd:"" group:"work" help:"Publish, read and yank the skills that protocols give to reviewers."`
	Process  processCmd  `cmd:"" group:"work" help:"Start, follow and cancel processes."`
	Review   reviewCmd   `cmd:"" group:"work" help:"Find a seat, read its bundle and answer."`
	Material materialCmd `cmd:"" group:"work" help:"Upload, download and erase files."`
	Contract contractCmd `cmd:"" group:"work" help:"Publish, read and yank contracts."`
	Runs     runCmd      `cmd:"" name:"run" group:"work" help:"Take a subject through a contract's stages."`
	Import   importCmd   `cmd:"" group:"work" help:"Add people or subjects from spreadsheets, reference exports, JSON Lines or a folder."`
	Retry    retryCmd    `cmd:"" group:"work" help:"Correct processes: start each again, keeping the answers that still stand."`
	Status   statusCmd   `cmd:"" group:"work" help:"List the nodes that wait for reviewers, most urgent first."`
	Watch    watchCmd    `cmd:"" group:"work" help:"Follow the feed: seats that open, stages that start, and endings."`
	Webhook  webhookCmd  `cmd:"" group:"work" help:"Have the feed posted to your endpoints."`

	Replay  replayCmd  `cmd:"" group:"audit" help:"Tell the story of a process and recompute its decision."`
	WhatIf  whatIfCmd  `cmd:"" group:"audit" help:"Run recorded answers under another protocol."`
	Sample  sampleCmd  `cmd:"" group:"audit" help:"Have a seeded sample of finished processes reviewed again."`
	Export  exportCmd  `cmd:"" group:"audit" help:"Write the signed record of a process or a run, or the whole log."`
	Verify  verifyCmd  `cmd:"" group:"audit" help:"Check a record, with no server."`
	Attest  attestCmd  `cmd:"" group:"audit" help:"Write a signed statement of a decision that names no reviewer."`
	Monitor monitorCmd `cmd:"" group:"audit" help:"Hold the public log to one history, with no token."`
	Key     keyCmd     `cmd:"" group:"audit" help:"Print, list and rotate the keys that verify records."`
	Audit   auditCmd   `cmd:"" group:"audit" help:"Check the whole log, on the server or from a file."`

	Progress  progressCmd  `cmd:"" group:"report" help:"Show how many subjects are decided, and each person's work."`
	Results   resultsCmd   `cmd:"" group:"report" help:"Write the results sheet: a row for each subject, with each vote and rationale."`
	Rank      rankCmd      `cmd:"" group:"report" help:"Rank a protocol's subjects by their scores."`
	Stats     statsCmd     `cmd:"" group:"report" help:"Compare protocols, reviewers and assistance."`
	Agreement agreementCmd `cmd:"" group:"report" help:"Compare raters with each other and with known answers."`
	Feedback  feedbackCmd  `cmd:"" group:"report" help:"Write a letter for each subject's submitter."`
	Table     tableCmd     `cmd:"" group:"report" help:"Write a table of processes or assignments."`

	Whoami   whoamiCmd               `cmd:"" group:"directory" help:"Show whose token is in use."`
	User     userCmd                 `cmd:"" group:"directory" help:"Keep users and their roles."`
	Token    tokenCmd                `cmd:"" group:"directory" help:"Issue and revoke tokens."`
	Org      groupCmd[organizations] `kong:"cmd,group='directory',help='Keep organizations and their members.',set='group=organization',set='members=members',set='prefix=org'"`
	Campaign groupCmd[campaigns]     `kong:"cmd,group='directory',help='Keep campaigns and their reviewers.',set='group=campaign',set='members=reviewers',set='prefix=cmp'"`
}

// Engine runs the engine's command line in this process, and returns its exit status.
func Engine() int {
	args := os.Args[1:]
	if len(args) > 0 && args[0] == "help" {
		args = slices.Concat(args[1:], []string{"--help"})
	}
	var root commands
	return execute(&root, newApp(&root.Globals), args,
		kong.Name("engine"),
		kong.Description("Assize runs review protocols and can make each decision again from its record."),
		kong.ExplicitGroups([]kong.Group{
			{Key: "run", Title: "Run an engine:"},
			{Key: "offline", Title: "Write protocols, with no server:"},
			{Key: "work", Title: "Review and decide:"},
			{Key: "audit", Title: "Audit:"},
			{Key: "report", Title: "Report:"},
			{Key: "directory", Title: "People:"},
			{Key: "global", Title: "Global flags:"},
		}))
}

func (a *app) newParser(ctx context.Context, grammar any, options ...kong.Option) *kong.Kong {
	return kong.Must(grammar, append(options,
		kong.Vars{"version": version()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true, WrapUpperBound: 110}),
		kong.Help(printHelp), kong.Resolvers(kong.ResolverFunc(a.resolveFlag)),
		kong.BindFor(ctx), kong.Bind(a), kong.BindSingletonProvider(a.connect))...)
}

func execute(grammar any, a *app, args []string, options ...kong.Option) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal starts a graceful shutdown. A second one kills the process.
	context.AfterFunc(ctx, stop)

	command, err := a.newParser(ctx, grammar, options...).Parse(args)
	if parseErr, ok := errors.AsType[*kong.ParseError](err); ok {
		a.reportParseError(parseErr)
		return exitUsage
	}
	if err == nil {
		err = a.findUsers(ctx, command)
	}
	if err == nil {
		err = command.Run()
	}
	if err == nil {
		err = a.out.Err()
	}
	return a.report(err)
}
