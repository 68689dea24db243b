//! The loop: ask a model, carry out its calls, and ask again until it answers.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use loom::{Failure, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Past, Settings,
    calls::{carry_out, is_mistake},
    menu::{Granted, Menu, unsound},
    transcript::{self, Asked, Entry, WARNING, fence},
};
use crate::messages::{Message, Request, Response, Role, Stop, Usage, raw};

const MAX_TURNS: u32 = 20;
/// About 50,000 tokens.
const SUMMARIZE_OVER: usize = 200 << 10;
/// Images are sent again with every call, so only the latest are kept.
const IMAGE_BYTES: usize = 8 << 20;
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
    /// Whether any call of a tool has been carried out.
    pub has_acted: bool,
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

/// Leaves out the oldest images, until the rest fit in `room`.
fn drop_images(messages: &mut [Message], room: usize) {
    let mut bytes = 0;
    for message in messages.iter_mut().rev().filter(|it| !it.images.is_empty()) {
        bytes += message.image_bytes();
        if bytes > room {
            message.images.clear();
            message.text += "\n(The images that were here have been left out.)";
        }
    }
}

/// The start and the end of `text`, in about `most` bytes.
fn abridged(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let [head, tail] = [most / 2, text.len() - most / 2].map(|at| text.floor_char_boundary(at));
    format!("{} … {}", &text[..head], &text[tail..])
}

/// Why an answer is of no use.
fn flaw(Response { message, stop, .. }: &Response) -> Option<Failure> {
    let (code, why) = match stop {
        Stop::MaxTokens => ("agent.max_tokens", "the answer was cut off at the model's `max-tokens`"),
        Stop::Refused => ("agent.refused", "the model has refused to answer"),
        _ if message.tool_calls.is_empty() && message.text.trim().is_empty() => {
            ("agent.empty", "the model's answer is empty")
        }
        _ => return None,
    };
    Some(Failure::permanent(code, why))
}

impl Agent {
    pub async fn new(settings: Settings, granted: Granted, Past { messages, scope }: Past) -> Result<Self> {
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
        let (menu, tools) = Menu::new(&settings, granted, &scope).await?;
        let system = format!("{}\n\n{WARNING}", settings.instructions).trim().into();
        let request = Request { system, tools, messages, max_tokens: None };
        Ok(Self { settings, menu, request, tier: 0, usage: Usage::default(), has_acted: false })
    }

    pub fn into_messages(mut self) -> Vec<Message> {
        drop_images(&mut self.request.messages, IMAGE_BYTES);
        self.request.messages
    }

    pub async fn answer(&mut self, prompt: Message) -> Result<Answer> {
        if prompt.text.trim().is_empty() && prompt.images.is_empty() {
            return Err(Failure::permanent("invalid_input", "the prompt is empty"));
        }
        Entry { role: "user", text: &prompt.text, images: prompt.images.len(), ..Entry::default() }.publish();
        drop_images(&mut self.request.messages, IMAGE_BYTES.saturating_sub(prompt.image_bytes()));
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

    /// Fails, unless another model might do better.
    fn fall_back(&mut self, failure: Failure) -> Result<()> {
        let is_final = failure.is_cancelled() || failure.code == "loom.quota";
        if !is_final && self.escalate(&failure.root().code) { Ok(()) } else { Err(failure) }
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
        let response = match loom::step::<Response>(model, &self.request).id("model").await {
            Ok(response) => response,
            Err(failure) => return self.fall_back(failure).map(|()| None),
        };
        let Response { message, usage, .. } = &response;
        self.usage += *usage;
        let asked =
            message.tool_calls.iter().map(|call| Asked { tool: self.menu.tool_of(call), input: &call.input });
        let entry = Entry { role: "assistant", text: &message.text, model, step: &step, ..Entry::default() };
        Entry { tool_calls: asked.collect(), usage: Some(*usage), ..entry }.publish();
        match flaw(&response) {
            Some(failure) => self.fall_back(failure).map(|()| None),
            None => Ok(Some(response.message)),
        }
    }

    async fn act(&mut self, message: Message) -> Result<()> {
        self.has_acted = true;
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
        let told = older.iter().map(|it| Message { images: Vec::new(), thinking: Vec::new(), ..it.clone() });
        // One huge message must not put a summary out of the model's reach too.
        let (told, kept) = (abridged(raw(&Vec::from_iter(told)).get(), 2 * most), kept.to_vec());
        let summary =
            format!("A summary of what came before:\n{}", fence(raw(&self.summary_of(&told).await?).get()));
        self.request.messages.splice(..cut, [Message::user(summary, Vec::new())].into_iter().chain(kept));
        Ok(())
    }

    async fn summary_of(&mut self, told: &str) -> Result<String> {
        let messages = vec![Message::user(fence(told), Vec::new())];
        let request = Request { system: format!("{SUMMARIZE}\n\n{WARNING}"), messages, ..Request::default() };
        loop {
            self.check_cost()?;
            let model = &self.settings.models[self.tier];
            let summary = loom::step::<Response>(model, &request).id("summary").await.and_then(|response| {
                let (text, usage) = (&response.message.text, response.usage);
                self.usage += usage;
                Entry { role: "summary", text, model, usage: Some(usage), ..Entry::default() }.publish();
                flaw(&response).map_or(Ok(response.message.text), Err)
            });
            match summary {
                Ok(text) => return Ok(text),
                Err(failure) => self.fall_back(failure)?,
            }
        }
    }
}
