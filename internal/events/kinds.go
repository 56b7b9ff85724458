package events

import ev "github.com/assize/assize/gen/assize/events/v1"

// The kinds of event, by the aggregate that holds them. Code switches on these
// and never on the generated types, so that the linter can name every switch
// that a new kind is missing from. Each value is the event's field name.
type (
	// ProcessEvent is a kind of event of a process.
	ProcessEvent string
	// DirectoryEvent is a kind of event of the directory.
	DirectoryEvent string
	// CatalogEvent is a kind of event of the catalog or of a document.
	CatalogEvent string
	// RunEvent is a kind of event of a verification run.
	RunEvent string
	// SampleEvent is a kind of event of an audit sample.
	SampleEvent string
)

// The events of a process.
const (
	ProcessStarted    ProcessEvent = "process_started"
	NodeOpened        ProcessEvent = "node_opened"
	SeatOpened        ProcessEvent = "seat_opened"
	SeatClaimed       ProcessEvent = "seat_claimed"
	ClaimDeclined     ProcessEvent = "claim_declined"
	ClaimLapsed       ProcessEvent = "claim_lapsed"
	ClaimClosed       ProcessEvent = "claim_closed"
	ClaimReleased     ProcessEvent = "claim_released"
	ResponseSubmitted ProcessEvent = "response_submitted"
	SeatReserved      ProcessEvent = "seat_reserved"
	AnswerCarried     ProcessEvent = "answer_carried"
	AnswerDropped     ProcessEvent = "answer_dropped"
	LeaseRenewed      ProcessEvent = "lease_renewed"
	LeaseFailed       ProcessEvent = "lease_failed"
	NodeCompleted     ProcessEvent = "node_completed"
	NodeSkipped       ProcessEvent = "node_skipped"
	NodeClosed        ProcessEvent = "node_closed"
	ReducerEvaluated  ProcessEvent = "reducer_evaluated"
	DeadlineReached   ProcessEvent = "deadline_reached"
	ProcessEnded      ProcessEvent = "process_ended"
)

// The events of the directory.
const (
	UserCreated     DirectoryEvent = "user_created"
	RolesChanged    DirectoryEvent = "roles_changed"
	UserDeactivated DirectoryEvent = "user_deactivated"
	UserReactivated DirectoryEvent = "user_reactivated"
	UserErased      DirectoryEvent = "user_erased"
	SignInChanged   DirectoryEvent = "sign_in_changed"
	TokenIssued     DirectoryEvent = "token_issued"
	TokenRevoked    DirectoryEvent = "token_revoked"
	AdminRecovered  DirectoryEvent = "admin_recovered"
	GroupCreated    DirectoryEvent = "group_created"
	GroupRenamed    DirectoryEvent = "group_renamed"
	MembersChanged  DirectoryEvent = "members_changed"
	KeyAdded        DirectoryEvent = "key_added"
	FormatRaised    DirectoryEvent = "format_raised"
	FileErased      DirectoryEvent = "file_erased"
	LogRestored     DirectoryEvent = "log_restored"
	OriginChanged   DirectoryEvent = "origin_changed"
)

// The events of the catalog and of documents.
const (
	DocumentStored    CatalogEvent = "document_stored"
	ProtocolPublished CatalogEvent = "protocol_published"
	SlugChanged       CatalogEvent = "slug_changed"
	ProtocolYanked    CatalogEvent = "protocol_yanked"
	SkillPublished    CatalogEvent = "skill_published"
	SkillYanked       CatalogEvent = "skill_yanked"
	ContractPublished CatalogEvent = "contract_published"
	ContractYanked    CatalogEvent = "contract_yanked"
)

// The events of a run.
const (
	RunStarted    RunEvent = "run_started"
	StageStarted  RunEvent = "stage_started"
	StageReported RunEvent = "stage_reported"
	StageReviewed RunEvent = "stage_reviewed"
	RunEnded      RunEvent = "run_ended"
)

// The events of a sample.
const (
	SampleDrawn    SampleEvent = "sample_drawn"
	SampleFinished SampleEvent = "sample_finished"
)

// OfProcess returns an event's kind. An event of another aggregate matches none of the ProcessEvent constants.
func OfProcess(event *ev.Event) ProcessEvent { return ProcessEvent(Kind(event)) }

// OfDirectory is OfProcess for the directory.
func OfDirectory(event *ev.Event) DirectoryEvent { return DirectoryEvent(Kind(event)) }

// OfCatalog is OfProcess for the catalog and documents.
func OfCatalog(event *ev.Event) CatalogEvent { return CatalogEvent(Kind(event)) }

// OfRun is OfProcess for a run.
func OfRun(event *ev.Event) RunEvent { return RunEvent(Kind(event)) }

// OfSample is OfProcess for a sample.
func OfSample(event *ev.Event) SampleEvent { return SampleEvent(Kind(event)) }
