//! The loop: ask a model, carry out its calls, and ask again until it answers.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use loom::{Failure, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Settings,
    calls::{carry_out, is_mistake},
    menu::{Granted, Menu, unsound},
    transcript::{self, Asked, Entry, WARNING, fence},
};
use crate::messages::{Message, Request, Response, Role, Stop, Usage, raw};

const MAX_TURNS: u32 = 20;
/// About 50,000 tokens.
const SUMMARIZE_OVER: usize = 200 << 10;
const SUMMARIZE: &str = "Summarise the earlier part of a conversation between a user and an assistant with tools, so \
    that the assistant can go on without it. Keep the user's wishes, the facts found, what has been done and what \
    remains. Write only the summary.";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// What the model has answered.
    text: String,
    /// How often a model was asked.
    turns: u32,
    usage: Usage,
}

pub struct Agent {
    settings: Settings,
    menu: Menu,
    /// The next one, but for whom it goes to.
    request: Request,
    /// The place in `models` of the one that is asked.
    tier: usize,
    usage: Usage,
}

/// The id that the host will give the next step that is named `model`.
fn next_model_step() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    match COUNT.fetch_add(1, Relaxed) {
        0 => "model".into(),
        count => format!("model#{count}"),
    }
}

/// An image costs as much as a page of text, however large its file.
fn weight(messages: &[Message]) -> usize {
    let calls =
        |message: &Message| message.tool_calls.iter().map(|call| call.input.get().len()).sum::<usize>();
    messages.iter().map(|message| message.text.len() + calls(message) + 4096 * message.images.len()).sum()
}

impl Agent {
    pub async fn new(settings: Settings, granted: Granted, messages: Vec<Message>) -> Result<Self> {
        if settings.models.is_empty() {
            return Err(unsound("the agent's `models` names none".into()));
        }
        for name in &settings.models {
            match granted.models.iter().find(|model| model.name == *name) {
                None => return Err(unsound(format!("`{name}` is not a model that this execution may call"))),
                Some(model) if !model.has_price && settings.max_cost_usd.is_some() => {
                    return Err(unsound(format!(
                        "`{name}` has no `price`, so no limit on cost could stop it"
                    )));
                }
                Some(_) => {}
            }
        }
        let (menu, tools) = Menu::new(&settings, granted).await?;
        let system = format!("{}\n\n{WARNING}", settings.instructions).trim().into();
        let request = Request { system, tools, messages, max_tokens: None };
        Ok(Self { settings, menu, request, tier: 0, usage: Usage::default() })
    }

    pub fn into_messages(self) -> Vec<Message> {
        self.request.messages
    }

    pub async fn answer(&mut self, prompt: Message) -> Result<Answer> {
        if prompt.text.trim().is_empty() && prompt.images.is_empty() {
            return Err(Failure::permanent("invalid_input", "the prompt is empty"));
        }
        Entry { role: "user", text: &prompt.text, images: prompt.images.len(), ..Entry::default() }.publish();
        self.request.messages.push(prompt);
        self.route(0, "it is the first choice");
        let most = self.settings.max_turns.unwrap_or(MAX_TURNS);
        for turns in 1..=most {
            self.summarize().await?;
            let Some(message) = self.ask().await? else { continue };
            if message.tool_calls.is_empty() {
                let text = message.text.clone();
                self.request.messages.push(message);
                return Ok(Answer { text, turns, usage: self.usage });
            }
            // Nobody would read the results.
            if turns < most {
                self.check_cost()?;
                self.act(message).await?;
            }
        }
        Err(Failure::permanent(
            "agent.max_turns",
            format!("there is no answer after {most} turns (`max-turns`)"),
        ))
    }

    /// Records which model is asked from now on, if there is a choice.
    fn route(&mut self, tier: usize, reason: &str) {
        self.tier = tier;
        if self.settings.models.len() > 1 {
            loom::decide_with("route", self.settings.models[tier].clone(), &json!({"reason": reason}));
        }
    }

    /// Goes on with the next model, if there is one.
    fn escalate(&mut self, reason: &str) -> bool {
        let has_next = self.tier + 1 < self.settings.models.len();
        if has_next {
            self.route(self.tier + 1, reason);
        }
        has_next
    }

    fn check_cost(&self) -> Result<()> {
        let spent = self.usage.cost_usd;
        self.settings.max_cost_usd.filter(|most| spent >= *most).map_or(Ok(()), |most| {
            Err(Failure::permanent(
                "agent.max_cost",
                format!("${spent} is spent, of ${most} (`max-cost-usd`)"),
            ))
        })
    }

    /// The model's message, or `None` if it was of no use and another model is to be asked.
    async fn ask(&mut self) -> Result<Option<Message>> {
        self.check_cost()?;
        let (model, step) = (&self.settings.models[self.tier], next_model_step());
        let failure = match loom::step::<Response>(model, &self.request).id("model").await {
            Err(failure) if failure.is_cancelled() || failure.code == "loom.quota" => return Err(failure),
            Err(failure) => failure,
            Ok(Response { message, stop, usage }) => {
                self.usage += usage;
                let asked = message
                    .tool_calls
                    .iter()
                    .map(|call| Asked { tool: self.menu.tool_of(call), input: &call.input });
                let entry =
                    Entry { role: "assistant", text: &message.text, model, step: &step, ..Entry::default() };
                Entry { tool_calls: asked.collect(), usage: Some(usage), ..entry }.publish();
                match stop {
                    Stop::MaxTokens => Failure::permanent(
                        "agent.max_tokens",
                        "the answer was cut off at the model's `max-tokens`",
                    ),
                    Stop::Refused => Failure::permanent("agent.refused", "the model has refused to answer"),
                    _ if message.tool_calls.is_empty() && message.text.trim().is_empty() => {
                        Failure::permanent("agent.empty", "the model's answer is empty")
                    }
                    _ => return Ok(Some(message)),
                }
            }
        };
        if self.escalate(&failure.root().code) { Ok(None) } else { Err(failure) }
    }

    async fn act(&mut self, message: Message) -> Result<()> {
        let outcomes = carry_out(&message.tool_calls, &self.menu, &self.settings).await?;
        let results = message.tool_calls.iter().zip(&outcomes);
        let results =
            Vec::from_iter(results.map(|(call, it)| transcript::result(call, self.menu.tool_of(call), it)));
        self.request.messages.extend([message].into_iter().chain(results));
        if let Some(mistake) = outcomes.iter().filter_map(|it| it.as_ref().err()).find(|it| is_mistake(it)) {
            self.escalate(&mistake.code);
        }
        Ok(())
    }

    /// Has the model fold the older messages into one, once they are too many.
    async fn summarize(&mut self) -> Result<()> {
        let (messages, most) =
            (&self.request.messages, self.settings.summarize_over.unwrap_or(SUMMARIZE_OVER));
        if weight(messages) <= most {
            return Ok(());
        }
        // Up to a quarter stays, and at least the last turn. A result always stays with its call.
        let starts = || (0..messages.len()).filter(|at| messages[*at].role != Role::Tool);
        let cut =
            starts().find(|at| weight(&messages[*at..]) <= most / 4).or(starts().next_back()).unwrap_or(0);
        // What is being worked on stays in the user's own words.
        let prompt = messages.iter().rposition(|message| message.role == Role::User).filter(|at| *at < cut);
        let (older, kept) = (&messages[..cut], prompt.map_or(&[][..], |at| &messages[at..=at]));
        if weight(older) - weight(kept) < most / 4 {
            return Ok(());
        }
        self.check_cost()?;
        let told = older.iter().map(|it| Message { images: Vec::new(), thinking: Vec::new(), ..it.clone() });
        let told = Message::user(fence(raw(&Vec::from_iter(told)).get()), Vec::new());
        let request = Request {
            system: format!("{SUMMARIZE}\n\n{WARNING}"),
            messages: vec![told],
            ..Request::default()
        };
        let model = &self.settings.models[self.tier];
        let Response { message, usage, .. } = loom::step(model, &request).id("summary").await?;
        self.usage += usage;
        Entry { role: "summary", text: &message.text, model, usage: Some(usage), ..Entry::default() }
            .publish();
        if message.text.trim().is_empty() {
            return Err(Failure::permanent("agent.empty", "the model's summary is empty"));
        }
        let summary = format!("A summary of what came before:\n{}", fence(raw(&message.text).get()));
        self.request.messages = [&[Message::user(summary, Vec::new())], kept, &messages[cut..]].concat();
        Ok(())
    }
}
