package access

const (
	catalogReaders = Author | Platform | Auditor
	processReaders = Platform | Auditor
	syncers        = Delegate | Admin
)

// The directory.
var (
	GetCaller                 = row(RPC, "GetCaller", AnyCaller, NoProcess)
	CreateUser                = row(RPC, "CreateUser", Admin, NoProcess)
	GetUser                   = row(RPC, "GetUser", Admin, NoProcess).orDelegate()
	ListUsers                 = row(RPC, "ListUsers", Admin, NoProcess).orDelegate()
	UpdateUser                = row(RPC, "UpdateUser", Admin, NoProcess)
	FindUser                  = row(RPC, "FindUser", catalogReaders, NoProcess).inPerson()
	DeactivateUser            = row(RPC, "DeactivateUser", Admin, NoProcess)
	ReactivateUser            = row(RPC, "ReactivateUser", Admin, NoProcess)
	EraseUser                 = row(RPC, "EraseUser", Admin, NoProcess).orDelegate()
	CreateOrganization        = row(RPC, "CreateOrganization", Admin, NoProcess)
	GetOrganization           = row(RPC, "GetOrganization", Admin, NoProcess)
	ListOrganizations         = row(RPC, "ListOrganizations", Admin, NoProcess)
	UpdateOrganizationMembers = row(RPC, "UpdateOrganizationMembers", Admin, NoProcess)
	CreateCampaign            = row(RPC, "CreateCampaign", Admin, NoProcess)
	GetCampaign               = row(RPC, "GetCampaign", Admin, NoProcess)
	ListCampaigns             = row(RPC, "ListCampaigns", Admin, NoProcess)
	UpdateCampaignReviewers   = row(RPC, "UpdateCampaignReviewers", Admin, NoProcess)
	SyncUser                  = row(RPC, "SyncUser", syncers, NoProcess)
	SyncUsers                 = row(RPC, "SyncUsers", syncers, NoProcess)
	SyncOrganization          = row(RPC, "SyncOrganization", syncers, NoProcess)
	SyncCampaign              = row(RPC, "SyncCampaign", syncers, NoProcess)
	CreateToken               = row(RPC, "CreateToken", Admin, NoProcess).orOwn(AnyCaller).orDelegate().inPerson()
	CreateSignInLink          = row(RPC, "CreateSignInLink", Admin, NoProcess).orOwn(AnyCaller).orDelegate().inPerson()
	ListTokens                = row(RPC, "ListTokens", Admin, NoProcess).orOwn(AnyCaller).orDelegate().inPerson()
	RevokeToken               = row(RPC, "RevokeToken", Admin, NoProcess).orOwn(AnyCaller).orDelegate().inPerson()
)

// The catalog. Reviewers may not read it, because a protocol can name the other reviewers.
var (
	PublishProtocol = row(RPC, "PublishProtocol", Author, NoProcess)
	PublishSkill    = row(RPC, "PublishSkill", Author, NoProcess)
	PublishContract = row(RPC, "PublishContract", Author, NoProcess)
	YankProtocol    = row(RPC, "YankProtocol", Admin, NoProcess).orOwn(Author)
	YankSkill       = row(RPC, "YankSkill", Admin, NoProcess).orOwn(Author)
	YankContract    = row(RPC, "YankContract", Admin, NoProcess).orOwn(Author)
	GetProtocol     = row(RPC, "GetProtocol", catalogReaders, NoProcess)
	ListProtocols   = row(RPC, "ListProtocols", catalogReaders, NoProcess)
	GetSkill        = row(RPC, "GetSkill", catalogReaders, NoProcess)
	ListSkills      = row(RPC, "ListSkills", catalogReaders, NoProcess)
	GetContract     = row(RPC, "GetContract", catalogReaders, NoProcess)
	ListContracts   = row(RPC, "ListContracts", catalogReaders, NoProcess)
	ListTemplates   = row(RPC, "ListTemplates", catalogReaders, NoProcess)
	ExpandTemplate  = row(RPC, "ExpandTemplate", catalogReaders, NoProcess)
	CountPools      = row(RPC, "CountPools", Author|Platform, NoProcess)
)

// Processes and runs.
var (
	StartProcess     = row(RPC, "StartProcess", Platform, BySight)
	RetryProcess     = row(RPC, "RetryProcess", Platform, BySight)
	CancelProcess    = row(RPC, "CancelProcess", Platform, BySight)
	StartAuditSample = row(RPC, "StartAuditSample", Platform, BySight)
	StartRun         = row(RPC, "StartRun", Platform, BySight)
	ReportStage      = row(RPC, "ReportStage", Platform, BySight)
	CancelRun        = row(RPC, "CancelRun", Platform, BySight)
	GetProcess       = row(RPC, "GetProcess", processReaders, BySight)
	ListProcesses    = row(RPC, "ListProcesses", processReaders, BySight)
	GetRun           = row(RPC, "GetRun", processReaders, BySight)
	ListRuns         = row(RPC, "ListRuns", processReaders, BySight)
	ListOpenNodes    = row(RPC, "ListOpenNodes", processReaders, Unblinded)
	ListCandidates   = row(RPC, "ListCandidates", processReaders, Unblinded)
)

// Reviewing. The aggregate judges a holder who has lost the reviewer role.
var (
	PickReview        = row(RPC, "PickReview", Reviewer, OwnReviews)
	ClaimReview       = row(RPC, "ClaimReview", Reviewer, OwnReviews)
	ClaimNextReview   = row(RPC, "ClaimNextReview", Reviewer, OwnReviews)
	ListMyAssignments = row(RPC, "ListMyAssignments", Reviewer, OwnReviews)
	GetAssignment     = row(RPC, "GetAssignment", Reviewer, OwnReviews)
	SaveDraft         = row(RPC, "SaveDraft", Reviewer, OwnReviews)
	SubmitReview      = row(RPC, "SubmitReview", Reviewer, OwnReviews).orOwn(AnyCaller)
	DeclineReview     = row(RPC, "DeclineReview", Reviewer, OwnReviews).orOwn(AnyCaller)
)

// Files. A reviewer reads those of their own bundles.
var (
	UploadArtifact     = row(RPC, "UploadArtifact", Platform, NoProcess)
	EraseFile          = row(RPC, "EraseFile", Admin, NoProcess)
	ListMaterials      = row(RPC, "ListMaterials", Auditor, BySight)
	ReadMaterial       = row(RPC, "ReadMaterial", Reviewer|Auditor, BySight)
	CreateDownloadLink = row(RPC, "CreateDownloadLink", Reviewer|Auditor, BySight)
)

// Records and reports.
var (
	ListProcessEvents = row(RPC, "ListProcessEvents", Auditor, BySight)
	ReplayProcess     = row(RPC, "ReplayProcess", Auditor, BySight)
	ReplayRun         = row(RPC, "ReplayRun", Auditor, BySight)
	ExportRecord      = row(RPC, "ExportRecord", Auditor, BySight)
	ExportLog         = row(RPC, "ExportLog", Auditor, BySight)
	AttestProcess     = row(RPC, "AttestProcess", processReaders, BySight)
	AuditLog          = row(RPC, "AuditLog", Auditor, BySight)
	WhatIf            = row(RPC, "WhatIf", Auditor, BySight)
	GetStatistics     = row(RPC, "GetStatistics", Auditor, BySight)
	RankSubjects      = row(RPC, "RankSubjects", Auditor, BySight)
	GetAgreement      = row(RPC, "GetAgreement", Auditor, BySight)
	GetProgress       = row(RPC, "GetProgress", processReaders, ByPerson)
	ExportTable       = row(RPC, "ExportTable", Auditor, BySight)
	ListKeys          = row(RPC, "ListKeys", AnyCaller, NoProcess)
	RotateKey         = row(RPC, "RotateKey", Admin, NoProcess)
	ChangeOrigin      = row(RPC, "ChangeOrigin", Admin, NoProcess)
	Backup            = row(RPC, "Backup", Admin, Unblinded)
)

// ReplayForSubmitter is ReplayProcess with for_submitter set.
var ReplayForSubmitter = row(RPC, "ReplayProcess for_submitter", processReaders, BySight)

// The feed.
var (
	Watch                = row(RPC, "Watch", Platform, BySight)
	CreateWebhook        = row(RPC, "CreateWebhook", Platform, BySight)
	GetLag               = row(RPC, "GetLag", processReaders, NoProcess)
	ListWebhooks         = row(RPC, "ListWebhooks", Platform, NoProcess)
	DeleteWebhook        = row(RPC, "DeleteWebhook", Platform, NoProcess)
	ListFailedDeliveries = row(RPC, "ListFailedDeliveries", Platform, BySight)
	Redeliver            = row(RPC, "Redeliver", Platform, BySight)
)

// The feed's types of event. A node's opening shows which branch its process took, a stage's start that
// the stage before passed, and a seat's reopening that a reviewer let it go.
var (
	NodeOpened   = row(FeedEvent, "assize.node.opened", Platform, Unblinded)
	SeatReopened = row(FeedEvent, "assize.seat.reopened", Platform, Unblinded)
	StageStarted = row(FeedEvent, "assize.stage.started", Platform, Unblinded)
	ProcessEnded = row(FeedEvent, "assize.process.ended", Platform, BySight)
	RunEnded     = row(FeedEvent, "assize.run.ended", Platform, BySight)
)

// Mail, and each kind of it.
var (
	InviteUsers     = row(RPC, "InviteUsers", Admin, NoProcess)
	ListInvitations = row(RPC, "ListInvitations", Admin, NoProcess)
	// ChooseReminders turns the caller's reminders on or off.
	ChooseReminders = row(Route, "POST /reviews/reminders", AnyCaller, NoProcess)
	// Nudge shows for whom work waits.
	Nudge = row(Route, "POST /progress/nudge", Platform, Unblinded)

	SignInMail     = row(Mail, "sign_in", AnyCaller, NoProcess)
	InvitationMail = row(Mail, "invitation", AnyCaller, OwnReviews)
	ReminderMail   = row(Mail, "reminder", Reviewer, OwnReviews)
	NudgeMail      = row(Mail, "nudge", Reviewer, OwnReviews)
	DeadlinesMail  = row(Mail, "deadlines", Platform, Unblinded)
)

// The MCP tools. Each is open to whoever may call the RPC that it calls.
var _ = []*Operation{
	tool("pick_review", PickReview),
	tool("claim_review", ClaimReview),
	tool("read_material", ReadMaterial),
	tool("save_draft", SaveDraft),
	tool("submit_review", SubmitReview),
	tool("decline_review", DeclineReview),
	tool("my_reviews", GetAssignment),
}

func tool(name string, calls *Operation) *Operation {
	return row(Tool, name, calls.Needs, calls.Shows).orOwn(calls.Own)
}

// AuditPages is the first of the auditors' pages.
var AuditPages = row(Route, "GET /audit", Auditor, BySight)

// ProgressPages is the first of the organizers' pages. Whoever may open it may also read the names of
// campaigns and organizations, but not their members.
var ProgressPages = row(Route, "GET /progress", processReaders, ByPerson)

// The other pages and plain HTTP endpoints. The RPCs that one calls check their own rows too.
var _ = []*Operation{
	row(Route, "GET /audit/export", Auditor, BySight),
	row(Route, "GET /audit/statistics", Auditor, BySight),
	row(Route, "GET /audit/ranking", Auditor, BySight),
	row(Route, "GET /audit/agreement", Auditor, BySight),
	row(Route, "GET /audit/processes/{process}", Auditor, BySight),
	row(Route, "GET /audit/processes/{process}/record", Auditor, BySight),
	row(Route, "GET /audit/processes/{process}/parts/{part}", Auditor, BySight),

	row(Route, "GET /progress/processes", processReaders, BySight),
	row(Route, "GET /progress/processes/{process}", processReaders, BySight),
	row(Route, "GET /progress/processes/{process}/parts/{part}", processReaders, BySight),
	row(Route, "GET /progress/processes/{process}/retry", Platform, BySight),
	row(Route, "POST /progress/processes/{process}/retry", Platform, BySight),
	row(Route, "GET /progress/processes/{process}/cancel", Platform, BySight),
	row(Route, "POST /progress/processes/{process}/cancel", Platform, BySight),
	row(Route, "GET /progress/retry", Platform, BySight),
	row(Route, "POST /progress/retry", Platform, BySight),
	row(Route, "GET /progress/nudge", Platform, Unblinded),
	row(Route, "GET /progress/people/{user}", Admin, NoProcess),
	row(Route, "POST /progress/people/{user}", Admin, NoProcess),
	row(Route, "POST /progress/people/{user}/invite", Admin, NoProcess),
	row(Route, "GET /progress/people/{user}/deactivate", Admin, ByPerson),
	row(Route, "POST /progress/people/{user}/deactivate", Admin, NoProcess),
	row(Route, "POST /progress/people/{user}/reactivate", Admin, NoProcess),

	row(Route, "GET /reviews", AnyCaller, OwnReviews),
	row(Route, "POST /reviews/claim", AnyCaller, OwnReviews),
	row(Route, "POST /reviews/next", AnyCaller, OwnReviews),
	row(Route, "GET /reviews/history", Reviewer, OwnReviews),
	row(Route, "GET /reviews/{process}/{assignment}", Reviewer, OwnReviews),
	row(Route, "POST /reviews/{process}/{assignment}", Reviewer, OwnReviews),
	row(Route, "GET /reviews/{process}/{assignment}/receipt", Reviewer, OwnReviews),
	row(Route, "GET /reviews/{process}/{assignment}/parts/{part}", Reviewer, OwnReviews),
	row(Route, "GET /reviews/material", Reviewer|Auditor, BySight),
	row(Route, "GET /reviews/tokens", AnyCaller, NoProcess),
	row(Route, "POST /reviews/tokens", AnyCaller, NoProcess),
	row(Route, "POST /reviews/tokens/revoke", AnyCaller, NoProcess),
	row(Route, "GET /reviews/reminders", AnyCaller, NoProcess),
	row(Route, "POST /reviews/sign-out", AnyCaller, NoProcess),

	row(Route, "/mcp", AnyCaller, BySight),
	row(Route, "POST /artifacts", Platform, NoProcess),
	row(Route, "GET /materials/{process}/{id}", Reviewer|Auditor, BySight),
	// The ticket stands for whoever made the link.
	row(Route, "GET /downloads/{ticket}", Reviewer|Auditor, BySight),

	row(Route, "GET /reviews/sign-in", Public, NoProcess),
	row(Route, "POST /reviews/sign-in", Public, NoProcess),
	row(Route, "GET /reviews/sso", Public, NoProcess),
	row(Route, "GET /reviews/sso/callback", Public, NoProcess),
	// The key in a reminder can stop reminders, and do nothing else.
	row(Route, "GET /unsubscribe/{user}/{key}", Public, NoProcess),
	row(Route, "POST /unsubscribe/{user}/{key}", Public, NoProcess),
	row(Route, "GET /reviews/sign-in/{secret}", Public, NoProcess),
	row(Route, "POST /reviews/sign-in/{secret}", Public, NoProcess),
	row(Route, "GET /assets/{file}", Public, NoProcess),
	row(Route, "GET /{$}", Public, NoProcess),
	row(Route, "GET /audit/{$}", Public, NoProcess),
	row(Route, "GET /progress/{$}", Public, NoProcess),
	row(Route, "GET /reviews/{$}", Public, NoProcess),
	// The public log holds only the hashes of salted commits.
	row(Route, "GET /log/checkpoint", Public, NoProcess),
	row(Route, "GET /log/tile/", Public, NoProcess),
	row(Route, "GET /log/keys", Public, NoProcess),
	row(Route, "GET /healthz", Public, NoProcess),
	row(Route, "/grpc.health.v1.Health/", Public, NoProcess),
	// It needs no user, but the operator's own token, which the server checks.
	row(Route, "GET /metrics", Public, NoProcess),
}
